hidden: [128]
