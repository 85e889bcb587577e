width: 128
