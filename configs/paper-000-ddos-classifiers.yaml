# quickthorn compare -c configs/paper-000-ddos-classifiers.yaml --data-dir DATA -o paper-000
version: 1
title: "Paper 000: four classifiers against DoS in an IoT network"
about: >-
  After Shakya and Abbas, "A Comparative Analysis of Machine Learning Models for DDoS Detection in IoT Networks".
  The paper does not name its data set, so this uses the DoS and benign rows of RT-IoT2022.

data: tables/rt_iot2022/rt_iot2022.csv.gz
benign: [MQTT_Publish, Thing_Speak, Wipro_bulb]
attacks: [DOS_SYN_Hping, DDOS_Slowloris]
learners: [xgboost, knn, sgd, naive-bayes]

variations:
  - name: As in the paper
    select: correlation
    scale: min-max
    duplicates: straddle
  - name: All features
    duplicates: straddle
  - name: Without duplicates
    duplicates: drop
  - name: Without duplicates, selected
    select: correlation
    duplicates: drop
