"""How an exported library finds the newest target that the CPU runs, as LLVM's IR.

`@cpu` gives twice that target's `level`, plus 1 if the CPU has VNNI.
"""

ONE_LEVEL = "define internal i64 @cpu() {\n  ret i64 2\n}"
X86_LEVELS = """
define internal {i32, i32, i32, i32} @cpuid(i32 %leaf) {
  %all = call {i32, i32, i32, i32}
    asm "cpuid", "={ax},={bx},={cx},={dx},{ax},{cx}"(i32 %leaf, i32 0)
  ret {i32, i32, i32, i32} %all
}
define internal i64 @has(i32 %bits, i32 %wanted) {
  %found = and i32 %bits, %wanted
  %is = icmp eq i32 %found, %wanted
  %number = zext i1 %is to i64
  ret i64 %number
}
define internal i64 @cpu() {
  %basic = call {i32, i32, i32, i32} @cpuid(i32 1)
  %features = extractvalue {i32, i32, i32, i32} %basic, 2
  %v2 = call i64 @has(i32 %features, i32 u0x00982201) ; SSE3 to SSE4.2, CMPXCHG16B, POPCNT
  %avx = call i64 @has(i32 %features, i32 u0x38D83201) ; And FMA, MOVBE, OSXSAVE, AVX, F16C
  %is_old = icmp eq i64 %avx, 0
  br i1 %is_old, label %old, label %new
old:
  %low = shl i64 %v2, 1
  ret i64 %low
new:
  %saved = call i32 asm "xgetbv", "={ax},{cx},~{dx}"(i32 0)
  %later = call {i32, i32, i32, i32} @cpuid(i32 7)
  %sets = extractvalue {i32, i32, i32, i32} %later, 1
  %extras = extractvalue {i32, i32, i32, i32} %later, 2
  %ymm = call i64 @has(i32 %saved, i32 6)
  %avx2 = call i64 @has(i32 %sets, i32 u0x00000128) ; And BMI1, BMI2
  %v3 = and i64 %ymm, %avx2
  %zmm = call i64 @has(i32 %saved, i32 230)
  %avx512 = call i64 @has(i32 %sets, i32 u0xD0030128) ; F, DQ, CD, BW, VL
  %v4 = and i64 %zmm, %avx512
  %dots = call i64 @has(i32 %extras, i32 2048)
  %above = add i64 %v3, %v4
  %level = add i64 %above, 1
  %twice = shl i64 %level, 1
  %both = or i64 %twice, %dots
  ret i64 %both
}
"""
