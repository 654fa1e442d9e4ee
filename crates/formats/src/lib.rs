//! Kaldi tables and models, and torch.save files.
