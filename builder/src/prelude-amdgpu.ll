; What Rust cannot say on AMD, where it has no inline assembly.

declare void @llvm.amdgcn.s.barrier()

define void @tilekit_barrier() convergent {
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  ret void
}

define i32 @tilekit_narrow_f16(float %value) {
  %half = fptrunc float %value to half
  %short = bitcast half %half to i16
  %bits = zext i16 %short to i32
  ret i32 %bits
}

define float @tilekit_widen_f16(i32 %bits) {
  %short = trunc i32 %bits to i16
  %half = bitcast i16 %short to half
  %value = fpext half %half to float
  ret float %value
}

define void @tilekit_atomic_add_f32(ptr %at, i32 %bits) {
  %value = bitcast i32 %bits to float
  %old = atomicrmw fadd ptr %at, float %value syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !{}, !amdgpu.ignore.denormal.mode !{}
  ret void
}

define void @tilekit_atomic_add_f64(ptr %at, i64 %bits) {
  %value = bitcast i64 %bits to double
  %old = atomicrmw fadd ptr %at, double %value syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !{}
  ret void
}
