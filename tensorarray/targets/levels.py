"""How an exported library finds the newest target that the CPU runs, as LLVM's IR.

`@cpu` gives twice that target's `level`, plus 1 if the CPU has VNNI.
"""

from collections.abc import Sequence

ONE_LEVEL = "define internal i64 @cpu() {\n  ret i64 2\n}"
# llvmlite assembles only for the machine that it runs on, so these two functions are machine code.
_CPUID = (  # Gives EBX and ECX.
    "49 89 d8",  # mov r8, rbx
    "89 f8",  # mov eax, edi
    "31 c9",  # xor ecx, ecx
    "0f a2",  # cpuid
    "89 d8",  # mov eax, ebx
    "89 ca",  # mov edx, ecx
    "4c 89 c3",  # mov rbx, r8
    "c3",  # ret
)
_XGETBV = ("31 c9", "0f 01 d0", "c3")  # xor ecx, ecx; xgetbv; ret


def machine_function(head: str, instructions: Sequence[str]) -> str:
    """Return the IR of a function that is these instructions, each given in hexadecimal."""
    code = bytes.fromhex(" ".join(instructions))
    text = "\\" + code.hex("\\")
    return f'define {head} naked noinline prologue [{len(code)} x i8] c"{text}" {{ unreachable }}\n'


X86_LEVELS = (
    machine_function("internal x86_64_sysvcc {i32, i32} @cpuid(i32 %leaf)", _CPUID)
    + machine_function("internal x86_64_sysvcc i32 @xgetbv()", _XGETBV)
    + """
define internal i64 @has(i32 %bits, i32 %wanted) {
  %found = and i32 %bits, %wanted
  %is = icmp eq i32 %found, %wanted
  %number = zext i1 %is to i64
  ret i64 %number
}
define internal i64 @cpu() {
  %basic = call x86_64_sysvcc {i32, i32} @cpuid(i32 1)
  %features = extractvalue {i32, i32} %basic, 1
  %v2 = call i64 @has(i32 %features, i32 u0x00982201) ; SSE3 to SSE4.2, CMPXCHG16B, POPCNT
  %avx = call i64 @has(i32 %features, i32 u0x38D83201) ; And FMA, MOVBE, OSXSAVE, AVX, F16C
  %is_old = icmp eq i64 %avx, 0
  br i1 %is_old, label %old, label %new
old:
  %low = shl i64 %v2, 1
  ret i64 %low
new:
  %saved = call x86_64_sysvcc i32 @xgetbv()
  %later = call x86_64_sysvcc {i32, i32} @cpuid(i32 7)
  %sets = extractvalue {i32, i32} %later, 0
  %extras = extractvalue {i32, i32} %later, 1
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
)
