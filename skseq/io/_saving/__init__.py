"""Saving models as JSON and arrays. docs/saving.md describes the format.

=============  ====================================================================
`archive`      `save` and `load`: the zip file, its header and its checksum
`objects`      live objects to `StoredObject` and back, through the classes' hooks
`values`       `StoredObject` and plain values to JSON and arrays, and back
`classes`      the classes that a file may name
`format1`      the converter for files of format 1
=============  ====================================================================
"""
