//! SentencePiece, vocabularies and transcript normalisation.
