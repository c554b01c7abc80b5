# quickthorn compare -c configs/paper-003-web-requests.yaml --data-dir DATA -o paper-003
version: 1
title: "Paper 003: tree learners on web requests"
about: >-
  The paper's five tree learners on HTTP CSIC 2010, since its own data is private. Each distinct request counts once.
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
