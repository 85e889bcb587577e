# Softmax regression on the pixels.
hidden: []
