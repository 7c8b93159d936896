site_name: skseq
docs_dir: docs
site_dir: .site
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
  omitted_files: warn
markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            merge_init_into_class: true
            inherited_members: true
            filters: ["!^_"]
            show_bases: false
            show_source: false
            show_root_heading: true
            heading_level: 3
nav:
  - index.md
  - choosing.md
  - Tagging: [text.md, guide.md, taggers.md, tables.md, neural.md, files.md, command.md]
  - Generative models: [hmm.md, emissions.md]
  - Rows and networks: [rows.md, networks.md]
  - Language: [parsing.md, ranking.md, summaries.md]
  - Using a model: [saving.md, deployment.md, export.md, pictures.md, scale.md]
  - Switching: [from-crfsuite.md, from-hmmlearn.md]
  - Reference:
      - reference/sequences.md
      - reference/rows.md
      - reference/networks.md
      - reference/tools.md
  - The project: [benchmarks.md, architecture.md, contributing.md, changelog.md]
