#define KERNEL extern "C" __attribute__((global)) void

KERNEL by_value(float* p) {
  p += __builtin_amdgcn_workitem_id_x();
  *p += __builtin_amdgcn_mov_dpp(*p, 0x108, 0xf, 0xf, true);
}

KERNEL by_bits(float* p) {
  p += __builtin_amdgcn_workitem_id_x();
  int moved = __builtin_amdgcn_mov_dpp(__builtin_bit_cast(int, *p), 0x108, 0xf, 0xf, true);
  *p += __builtin_bit_cast(float, moved);
}

KERNEL integers(int* in, float* out) {
  unsigned lane = __builtin_amdgcn_workitem_id_x();
  out[lane] = __builtin_amdgcn_mov_dpp(in[lane], 0x108, 0xf, 0xf, true);
}
