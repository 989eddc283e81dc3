// A second translation unit, built for fewer targets.

extern "C" __global__ void straggler(int* p) { *p = 7; }
