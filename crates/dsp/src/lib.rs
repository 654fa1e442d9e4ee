//! Resampling, speech features and augmentation.
