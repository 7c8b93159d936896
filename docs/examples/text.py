"""Classify, rate and cluster texts with each one-row estimator, beside scikit-learn's.

Usage: python text.py DATA, a folder with reuters_r8/, vader_reviews/ and sst5/.
"""

import gzip
import sys
from pathlib import Path

from sklearn import cluster, linear_model, naive_bayes, svm
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.metrics import normalized_mutual_info_score
from sklearn.model_selection import GridSearchCV, train_test_split

from skseq import SVM, GaussianMixture, KMeans, LinearRegression, MaxEnt, NaiveBayes, Perceptron


def read(name, separator):
    """Give the texts, which end each line, and the labels just before them."""
    with gzip.open(Path(sys.argv[1], name), "rt", encoding="utf-8") as file:
        rows = [line.split(separator, 1 + ("vader" in name)) for line in file if line.strip()]
    return [row[-1] for row in rows], [row[-2] for row in rows]


def report(task, ours, theirs, measure):
    names = str(ours), str(theirs)
    other = f"`{names[1]}`: {measure(theirs):.3f}" if theirs else "takes no sparse matrix"
    print(f"| {task} | `{names[0]}`: {measure(ours):.3f} | {other} |")


def scorer(vectoriser, train, test):
    X, X_test = vectoriser.fit_transform(train[0]), vectoriser.transform(test[0])
    return lambda model: model.fit(X, train[1]).score(X_test, test[1])


print("| task | skseq | scikit-learn |\n|---|---|---|")
train, test = (read(f"reuters_r8/r8-{part}-all-terms.txt.gz", "\t") for part in ("train", "test"))
counts, tfidf = (scorer(kind(), train, test) for kind in (CountVectorizer, TfidfVectorizer))
report("R8 topics from counts: accuracy", NaiveBayes(), naive_bayes.MultinomialNB(), counts)
report("R8 topics from tf-idf", MaxEnt(c2=0.005), linear_model.LogisticRegression(C=100), tfidf)
report("R8 topics from tf-idf", Perceptron(), linear_model.Perceptron(), tfidf)
report("R8 topics from tf-idf", SVM(kernel="linear"), svm.SVC(kernel="linear"), tfidf)

texts, ratings = read("vader_reviews/movieReviewSnippets_GroundTruth.txt.gz", "\t")
parts = train_test_split(texts, ratings, random_state=0)
for name, splits in {
    "VADER movie": (parts[0::2], parts[1::2]),
    "SST": [read(f"sst5/stsa.fine.{part}.gz", " ") for part in ("train", "test")],
}.items():
    r2 = scorer(TfidfVectorizer(), *((texts, list(map(float, y))) for texts, y in splits))

    def tuned(model, r2=r2):
        return r2(GridSearchCV(model, {"alpha": [0.3, 1, 3]}, cv=3))

    report(
        f"{name} ratings, `alpha` by search: R²", LinearRegression(), linear_model.Ridge(), tuned
    )

documents = TfidfVectorizer(stop_words="english", min_df=3).fit_transform(train[0])


def agreement(model):
    seeded = (model.set_params(random_state=seed).fit_predict(documents) for seed in range(3))
    return sum(normalized_mutual_info_score(train[1], found) for found in seeded) / 3


task = "R8 clusters: mutual information with the topics"
report(task, KMeans(8), cluster.KMeans(8), agreement)
report("R8 clusters", KMeans(8, "cosine"), cluster.KMeans(8), agreement)
report("R8 clusters", GaussianMixture(8, covariance_type="spherical"), None, agreement)
