# quickthorn compare -c configs/paper-002-cart-per-attack.yaml --data-dir DATA -o paper-002
version: 1
title: "Paper 002: one small model for each attack"
about: >-
  After Amangele, Reed, Al-Naday, Thomos and Nowak, "Hierarchical machine learning for IoT anomaly detection in SDN",
  on the corrected CICIDS2017. Each attack gets its own features, ranked by mean decrease in accuracy.

data:
  - tables/cicids2017_improved/BENIGN_*.csv.gz
  - tables/cicids2017_improved/DDoS_*.csv.gz
  - tables/cicids2017_improved/Portscan_*.csv.gz
  - tables/cicids2017_improved/Botnet_*.csv.gz
task: per-attack
learners: [logistic, lda, knn, cart, naive-bayes, kernel-svm]

variations:
  - name: All features
  - name: Six features
    select: permutation
    top: 6
  - name: Three features
    select: permutation
    top: 3
