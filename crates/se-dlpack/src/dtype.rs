//! Element types, in our terms and the protocol's.

use se_core::{DType, Error, Result};

use crate::ffi::DLDataType;

const CODES: [(u8, &[DType]); 5] = [
    (DLDataType::INT, &[DType::I8, DType::I16, DType::I32, DType::I64]),
    (DLDataType::UINT, &[DType::U8, DType::U16, DType::U32, DType::U64]),
    (DLDataType::FLOAT, &[DType::F16, DType::F32, DType::F64]),
    (DLDataType::BFLOAT, &[DType::BF16]),
    (DLDataType::COMPLEX, &[DType::C64, DType::C128]),
];

fn pairs() -> impl Iterator<Item = (DType, DLDataType)> {
    CODES.into_iter().flat_map(|(code, dtypes)| {
        let bits = |dtype: DType| (8 * dtype.size()) as u8;
        dtypes.iter().map(move |&dtype| (dtype, DLDataType { code, bits: bits(dtype), lanes: 1 }))
    })
}

pub(crate) fn encode(dtype: DType) -> Result<DLDataType> {
    let found = pairs().find(|pair| pair.0 == dtype).map(|pair| pair.1);
    found.ok_or_else(|| Error::unsupported(format!("DLPack has no code for {dtype}")))
}

pub(crate) fn decode(given: DLDataType) -> Result<DType> {
    pairs().find(|pair| pair.1 == given).map(|pair| pair.0).ok_or_else(|| {
        let DLDataType { code, bits, lanes } = given;
        let what = match (code, lanes) {
            (DLDataType::BOOL, 1) => "bool".to_owned(),
            (_, 1) => format!("code {code} with {bits} bits"),
            _ => format!("code {code} with {lanes} lanes of {bits} bits"),
        };
        Error::unsupported(format!("no element type is DLPack's {what}"))
            .with_help("convert the tensor, or view it as unsigned integers")
    })
}
