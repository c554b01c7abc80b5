# quickthorn compare -c configs/paper-001-outlier-detectors.yaml --data-dir DATA -o paper-001
version: 1
title: "Paper 001: outlier detectors against DoS and DDoS"
about: >-
  After Ribeiro, Araújo, Maciel and Oliveira, "Exploring the use of machine learning outlier detection algorithms for
  DDoS identification", on the corrected CICIDS2017 with attacks at a fifth of the rows. Selected features are those
  that split three or more nodes of an XGBoost model.

data:
  - tables/cicids2017_improved/BENIGN_*.csv.gz
  - tables/cicids2017_improved/DDoS_*.csv.gz
  - tables/cicids2017_improved/DoS_*.csv.gz
attack_share: 0.2
threshold_at_share: true
learners: [iforest, hbos, pca, autoencoder]

variations:
  - name: All features
    learners: [iforest, hbos, pca, autoencoder, xgboost, xgbod]
  - name: Selected features
    select: splits
  # The paper keeps these columns. Every DoS row comes from one address, so they say who attacked, not how.
  - name: Selected features, with addresses and times
    select: splits
    keep: [Src IP, Src Port, Dst IP, Timestamp]
