extern "C" __global__ void negated(int* p) { p[0] = max(max(p[1], -p[2]), p[3]); }

extern "C" __global__ void compared(int* p) { p[0] = __vimax3_s32_relu(p[1], p[2], p[3]) == p[3]; }

extern "C" __global__ void two_inputs(int* p) { p[0] = max(p[1], p[2]); }
