"""The train stage: replay, minibatch SGD and the TQC learner."""
