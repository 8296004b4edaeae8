//! The public API and the command line, on the device that `TILEKIT_DEVICE` names.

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
mod files;
mod gemm;
mod gemm_cli;
mod gemm_errors;
mod gemm_precision;
mod gemm_threads;
mod huge;
mod streams;
mod support;
mod views;
