//! The memory functions that compiled code calls.
//!
//! libc's would clear the upper halves of the program's vector registers, and the program can replace them.
#![allow(unsafe_code)]

core::arch::global_asm!(
    r#"
    .macro function name
        .globl \name
        .hidden \name
        .type \name, @function
        \name:
    .endm
    .text
    .p2align 5
    function memcpy
    function memmove
        mov %rdi, %rax
        cmp $16, %rdx
        jb 3f
        cmp $32, %rdx
        ja 1f
        movups (%rsi), %xmm0; movups -16(%rsi,%rdx), %xmm1
        movups %xmm0, (%rdi); movups %xmm1, -16(%rdi,%rdx)
        ret
    1:  # The ends are loaded first, so that overlapping ranges move rightly.
        mov %rdi, %rcx; sub %rsi, %rcx
        cmp %rdx, %rcx
        jb 7f
        cmp $2048, %rdx
        jae 6f
    11: movups -32(%rsi,%rdx), %xmm2; movups -16(%rsi,%rdx), %xmm3
        lea -32(%rdi,%rdx), %rdx
    2:  movups (%rsi), %xmm0; movups 16(%rsi), %xmm1
        movups %xmm0, (%rdi); movups %xmm1, 16(%rdi)
        add $32, %rsi; add $32, %rdi
        cmp %rdx, %rdi
        jb 2b
        movups %xmm2, (%rdx); movups %xmm3, 16(%rdx)
        ret
    3:  cmp $8, %edx
        jb 4f
        mov (%rsi), %rcx; mov -8(%rsi,%rdx), %rsi
        mov %rcx, (%rdi); mov %rsi, -8(%rdi,%rdx)
        ret
    4:  cmp $4, %edx
        jb 5f
        mov (%rsi), %ecx; mov -4(%rsi,%rdx), %esi
        mov %ecx, (%rdi); mov %esi, -4(%rdi,%rdx)
        ret
    5:  test %edx, %edx
        jz 9f
        mov %edx, %r8d; shr %r8d
        movzbl (%rsi), %ecx; movzbl (%rsi,%r8), %r9d; movzbl -1(%rsi,%rdx), %esi
        mov %cl, (%rdi); mov %r9b, (%rdi,%r8); mov %sil, -1(%rdi,%rdx)
    9:  ret
    6:  # Some processors are very slow at string moves between addresses that are alike within a page.
        add $64, %ecx; and $4095, %ecx
        cmp $576, %ecx
        jb 11b
        mov %rdx, %rcx
        rep movsb
        ret
    7:  movups (%rsi), %xmm1
    8:  movups -16(%rsi,%rdx), %xmm0
        movups %xmm0, -16(%rdi,%rdx)
        sub $16, %rdx
        cmp $16, %rdx
        ja 8b
        movups %xmm1, (%rdi)
        ret

    .p2align 5
    function memset
        mov %rdi, %r8
        cmp $16, %rdx
        jb 2f
        cmp $1024, %rdx
        ja 2f
        movzbl %sil, %esi; imul $0x01010101, %esi, %esi
        movd %esi, %xmm0; pshufd $0, %xmm0, %xmm0
        lea -16(%rdi,%rdx), %rdx
    1:  movups %xmm0, (%rdi)
        add $16, %rdi
        cmp %rdx, %rdi
        jb 1b
        movups %xmm0, (%rdx)
        mov %r8, %rax
        ret
    2:  mov %esi, %eax; mov %rdx, %rcx
        rep stosb
        mov %r8, %rax
        ret

    .p2align 5
    function memcmp
    function bcmp
        xor %ecx, %ecx
        jmp 2f
    1:  movups (%rdi,%rcx), %xmm0; movups (%rsi,%rcx), %xmm1; pcmpeqb %xmm1, %xmm0
        movups 16(%rdi,%rcx), %xmm2; movups 16(%rsi,%rcx), %xmm3; pcmpeqb %xmm3, %xmm2
        movups 32(%rdi,%rcx), %xmm4; movups 32(%rsi,%rcx), %xmm5; pcmpeqb %xmm5, %xmm4
        movups 48(%rdi,%rcx), %xmm6; movups 48(%rsi,%rcx), %xmm7; pcmpeqb %xmm7, %xmm6
        pand %xmm2, %xmm0; pand %xmm6, %xmm4; pand %xmm4, %xmm0
        pmovmskb %xmm0, %eax
        cmp $0xffff, %eax
        jne 4f
        mov %r8, %rcx
    2:  lea 64(%rcx), %r8
        cmp %rdx, %r8
        jbe 1b
        jmp 4f
    3:  mov (%rdi,%rcx), %rax
        cmp (%rsi,%rcx), %rax
        jne 6f
        mov %r8, %rcx
    4:  lea 8(%rcx), %r8
        cmp %rdx, %r8
        jbe 3b
        jmp 6f
    5:  movzbl (%rdi,%rcx), %eax; movzbl (%rsi,%rcx), %r8d
        inc %rcx
        sub %r8d, %eax
        jnz 7f
    6:  cmp %rdx, %rcx
        jb 5b
        xor %eax, %eax
    7:  ret

    function strlen
        mov $-1, %rax
    1:  inc %rax
        cmpb $0, (%rdi,%rax)
        jne 1b
        ret

    # The precompiled core library names this, though nothing here unwinds.
    function rust_eh_personality
        ud2
    "#,
    options(att_syntax),
);
