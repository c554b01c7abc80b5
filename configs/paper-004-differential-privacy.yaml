# quickthorn compare -c configs/paper-004-differential-privacy.yaml --data-dir DATA -o paper-004
version: 1
title: "Paper 004: what differential privacy costs"
about: >-
  After Siachos, Kaltakis, Papachristopoulou, Giannoulakis and Kafetzakis, "Comparison of machine learning algorithms
  trained under differential privacy for intrusion detection systems", on a sample of CICIDS2017's Thursday morning.
  A sweep is for public data only, since every fit spends its budget again.

data: tables/cicids2017/thursday_web_attacks_balanced.csv.gz
real_share: 0.0128  # 2,180 attacks among the 170,366 rows that the sample was drawn from
learners: [naive-bayes, logistic, linear-svm, random-forest]
scale: log
undersample: true
folds: 5
repeats: 4

features:
  - Average Packet Size
  - Flow Bytes/s
  - Max Packet Length
  - Subflow Fwd Bytes
  - Fwd IAT Min
  - Avg Fwd Segment Size
  - Fwd Packet Length Max
  - Flow IAT Mean
  - Fwd Header Length
  - Fwd IAT Mean
  - Fwd IAT Total
  - Fwd Packets/s
  - Packet Length Mean
  - Total Length of Fwd Packets
  - Fwd Packet Length Mean
  - Flow Duration
  - Flow IAT Std
  - Fwd IAT Std
  - Flow Packets/s
  - Fwd IAT Max

# The paper gives the number and the ends. These are evenly spaced in logarithm, with one moved to 0.1.
epsilon: [
  0.01, 0.011, 0.0121, 0.0133, 0.0146, 0.016, 0.0176, 0.0193, 0.0212, 0.0233, 0.0256, 0.0281, 0.0309, 0.0339, 0.0373,
  0.0409, 0.045, 0.0494, 0.0543, 0.0596, 0.0655, 0.072, 0.0791, 0.0869, 0.0954, 0.1, 0.115, 0.126, 0.139, 0.153,
  0.168, 0.184, 0.202, 0.222, 0.244, 0.268, 0.295, 0.324, 0.356, 0.391, 0.429, 0.471, 0.518, 0.569, 0.625, 0.687,
  0.754, 0.829, 0.91, 1
]
