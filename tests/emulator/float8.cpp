// Every form of the conversions to and from floats of 8 bits.
using Two = float __attribute__((ext_vector_type(2)));

#define KERNELS(format)                                                                       \
  extern "C" __attribute__((global)) void widen_##format(const int* in, float* out) {         \
    const int at = __builtin_amdgcn_workitem_id_x(), word = in[at];                           \
    const Two low = __builtin_amdgcn_cvt_pk_f32_##format(word, false);                        \
    const Two high = __builtin_amdgcn_cvt_pk_f32_##format(word, true);                        \
    out += 4 * at;                                                                            \
    out[0] = __builtin_amdgcn_cvt_f32_##format(word, 0);                                      \
    out[1] = __builtin_amdgcn_cvt_f32_##format(word, 1);                                      \
    out[2] = __builtin_amdgcn_cvt_f32_##format(word, 2);                                      \
    out[3] = __builtin_amdgcn_cvt_f32_##format(word, 3);                                      \
    out[256] = low.x, out[257] = low.y, out[258] = high.x, out[259] = high.y;                 \
  }                                                                                           \
  extern "C" __attribute__((global)) void round_##format(const float* in, int* out) {         \
    const int at = 64 * __builtin_amdgcn_workgroup_id_x() + __builtin_amdgcn_workitem_id_x(); \
    in += 4 * at;                                                                             \
    const int high = __builtin_amdgcn_cvt_pk_##format##_f32(in[2], in[3], 0, true);           \
    out[at] = __builtin_amdgcn_cvt_pk_##format##_f32(in[0], in[1], high, false);              \
  }

KERNELS(fp8)
KERNELS(bf8)
