# quickthorn compare -c configs/paper-003-web-requests.yaml --data-dir DATA -o paper-003
version: 1
title: "Paper 003: tree learners on web requests"
about: >-
  After Lončarević and Šućurović, "Comparative analysis of decision tree-based algorithms for detecting anomalies in
  web traffic", on HTTP CSIC 2010, since the paper's own data is private. Each distinct request counts once.
  An access log has no bodies, so the second variation is the one that a gateway can reach.

data: [tables/web/csic2010.csv.gz]
input: request
label: classification
duplicates: drop
learners: [cart, random-forest, xgboost, lightgbm, catboost]

variations:
  - name: With the body
  - name: Log fields only
    bodies: false
  - name: With the body, repeats on both sides
    duplicates: straddle
