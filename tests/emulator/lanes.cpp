// Kernels whose lanes and waves work together. Each writes rows of one word for each thread.
#define KERNEL extern "C" __attribute__((global)) void
#define SHARED __attribute__((shared))
#define THREAD __builtin_amdgcn_workitem_id_x()
#define FUNCTION static __attribute__((device))

FUNCTION void synchronize() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// Lanes hold 100 + their number, and -1 is what a lane keeps if it is not written.
#define ACROSS(name, ...)                            \
  KERNEL name(int* out, unsigned long active) {      \
    const int lane = THREAD;                         \
    int value = 100 + lane;                          \
    asm volatile("" : "+v"(value));                  \
    if (active >> lane & 1) out[lane] = __VA_ARGS__; \
  }
#define DPP(control, rows, banks, bound) \
  __builtin_amdgcn_update_dpp(-1, value, control, rows, banks, bound)

ACROSS(quad_reverse, DPP(0x1b, 15, 15, false));
ACROSS(row_shl_8, DPP(0x108, 15, 15, false));
ACROSS(row_shr_3_bound, DPP(0x113, 15, 15, true));
ACROSS(row_ror_5, DPP(0x125, 15, 15, false));
ACROSS(mirror_masked, DPP(0x140, 10, 6, true));
ACROSS(half_mirror, DPP(0x141, 15, 15, false));
ACROSS(in_place, __builtin_amdgcn_update_dpp(value, value, 0x111, 15, 15, false));
ACROSS(pull, __builtin_amdgcn_ds_bpermute(4 * (5 * lane + 3), value));
ACROSS(swizzle_xor_9, __builtin_amdgcn_ds_swizzle(value, 9 << 10 | 31));
ACROSS(first_lane, __builtin_amdgcn_readfirstlane(value));
#if defined(__GFX9__)
ACROSS(row_bcast_15, DPP(0x142, 10, 15, false));
ACROSS(row_bcast_31, DPP(0x143, 12, 15, false));
ACROSS(wave_shr, DPP(0x138, 15, 15, false));
#else
ACROSS(row_share_6, DPP(0x156, 15, 15, false));
ACROSS(row_xmask_5, DPP(0x165, 15, 15, false));
ACROSS(other_row_reversed,
       __builtin_amdgcn_permlanex16(-1, value, 0x89abcdef, 0x01234567, false, false));
#endif

template <class T>
FUNCTION void update_all(T* totals, T value) {
  __atomic_fetch_add(totals + 0, value, __ATOMIC_RELAXED);
  __atomic_fetch_max(totals + 1, value, __ATOMIC_RELAXED);
  __atomic_fetch_min(totals + 2, value, __ATOMIC_RELAXED);
  // A product, which needs compare-and-swap.
  T seen = 0;
  while (!__atomic_compare_exchange_n(totals + 3, &seen, seen * (value | 1), true, __ATOMIC_RELAXED,
                                      __ATOMIC_RELAXED)) {
  }
  __atomic_fetch_xor(totals + 4, value, __ATOMIC_RELAXED);
}

// Rows of 5 totals: in global memory, in LDS, and in LDS through a flat pointer.
template <class T>
FUNCTION void atomics(const T* values, T* totals) {
  SHARED T lds[10];
  if (THREAD < 10) lds[THREAD] = totals[5 + THREAD];
  synchronize();
  update_all(totals, values[THREAD]);
  update_all(lds, values[THREAD]);
  T* flat = lds + 5;
  asm volatile("" : "+v"(flat));
  update_all(flat, values[THREAD]);
  synchronize();
  if (THREAD < 10) totals[5 + THREAD] = lds[THREAD];
}

KERNEL atomics_int32(const int* values, int* totals) { atomics(values, totals); }
KERNEL atomics_int64(const long* values, long* totals) { atomics(values, totals); }

KERNEL coordinates(int* out) {
  const int x = __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() + THREAD;
  const int y = __builtin_amdgcn_workgroup_id_y() * __builtin_amdgcn_workgroup_size_y() +
                __builtin_amdgcn_workitem_id_y();
  const int z = __builtin_amdgcn_workgroup_id_z() * __builtin_amdgcn_workgroup_size_z() +
                __builtin_amdgcn_workitem_id_z();
  out[(z * __builtin_amdgcn_grid_size_y() + y) * __builtin_amdgcn_grid_size_x() + x] =
      10000 * z + 100 * y + x;
}

FUNCTION int twice(int value) { return 2 * value; }
FUNCTION int negated(int value) { return -value; }
__attribute__((device)) int (*steps[])(int) = {twice, negated};

KERNEL call_through_a_table(int* out) { out[THREAD] = steps[THREAD % 2](THREAD); }
