// Each is a folder here. The library and the command both include this list.
operations!(
    col2im, im2col, copy, gemm, conv, softmax, norm, reduce, map, index, pool, resample, rope,
    cumsum, sort, random, attention, linear, quantise, dequantise
);
