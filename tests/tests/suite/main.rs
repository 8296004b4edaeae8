//! The public API and the command line, on the device that `TILEKIT_DEVICE` names.

mod amd;
mod catalog;
mod cli;
mod columns;
mod conv;
mod conv_cli;
mod conv_errors;
mod conversions;
mod copies;
mod embedding;
mod errors;
mod explain;
mod files;
mod gemm;
mod gemm_cli;
mod gemm_errors;
mod gemm_precision;
mod gemm_threads;
mod huge;
mod limits;
mod parsers;
mod soak;
mod streams;
mod support;
mod tuning;
mod views;
