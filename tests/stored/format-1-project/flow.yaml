steps:
  fit:
    task: train.py
    lr: 0.125
  count:
    command: sh count.sh ${step:fit}/files/epoch.txt {files}
