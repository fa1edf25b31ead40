//! DLPack: tensors shared with other libraries, without a copy.
