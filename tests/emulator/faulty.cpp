// Kernels that do what no kernel may, and some that show what a kernel starts with.
#define KERNEL extern "C" __attribute__((global)) void
#define SHARED __attribute__((shared))
#define THREAD __builtin_amdgcn_workitem_id_x()

KERNEL copy_word(int* data, int from, int to) { data[to + THREAD] = data[from + THREAD]; }
KERNEL uniform_read(const int* __restrict data, int* __restrict out, int at) { *out = data[at]; }
KERNEL add_atomically(int* data, int at) { __atomic_fetch_add(data + at, 1, __ATOMIC_RELAXED); }

KERNEL read_lds(int* data, int at) {
  extern SHARED int lds[];
  data[0] = lds[at];
}

KERNEL read_scratch(int* data, int at) {
  volatile int own[8];
  data[0] = own[at];
}

KERNEL read_registers(int* data) {
  asm("v_mov_b32 %0, v9\n v_mov_b32 %1, s40" : "=&v"(data[0]), "=&v"(data[1]) : : "v9", "s40");
}

KERNEL undeclared_register(int*) { asm volatile("v_mov_b32 v200, 0"); }
KERNEL unknown_modifier(int*) { asm volatile("v_mad_u32_u24 v0, v0, v0, v0 clamp" ::: "v0"); }
KERNEL undecodable(int*) { asm volatile(".long 0xffffffff"); }
KERNEL trap(int*) { __builtin_trap(); }

KERNEL unreached_unknown_instruction(int* data) {
  if (*data == 12345) asm volatile("v_cubeid_f32 v0, v0, v0, v0" ::: "v0");
}

KERNEL spin(int* data) {
  while (__atomic_load_n(data, __ATOMIC_RELAXED) == 0) {
  }
}

// The first wave has to give way, or the flag is never set.
KERNEL spin_for_the_last_wave(int* data) {
  if (THREAD == 127) __atomic_store_n(data, 1, __ATOMIC_RELAXED);
  __builtin_amdgcn_wave_barrier();
  while (THREAD == 0 && __atomic_load_n(data, __ATOMIC_RELAXED) == 0) {
  }
}

KERNEL missing_barrier(int* data) {
  SHARED volatile int lds[128];
  lds[THREAD] = 1;
  data[__builtin_amdgcn_workgroup_id_x() * 128 + THREAD] = lds[0];
}

extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, 128))) void at_most_128(int*) {}

#if defined(__GFX12__)
KERNEL unsignalled_barrier(int*) {
  if (__builtin_amdgcn_readfirstlane(THREAD) == 0) __builtin_amdgcn_s_barrier_signal(-1);
  __builtin_amdgcn_s_barrier_wait(-1);
}
#endif
