; What Rust cannot say, for both vendors.

; Sized at launch.
@tilekit_smem = external addrspace(3) global [0 x i8], align 1024

define ptr @tilekit_shared(i32 %offset) {
  %at = getelementptr inbounds i8, ptr addrspace(3) @tilekit_smem, i32 %offset
  %generic = addrspacecast ptr addrspace(3) %at to ptr
  ret ptr %generic
}

define i32 @tilekit_shared_address(i32 %offset) {
  %start = ptrtoint ptr addrspace(3) @tilekit_smem to i32
  %at = add i32 %start, %offset
  ret i32 %at
}

define ptr @tilekit_global(i64 %address) {
  %at = inttoptr i64 %address to ptr addrspace(1)
  %generic = addrspacecast ptr addrspace(1) %at to ptr
  ret ptr %generic
}
