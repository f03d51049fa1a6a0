//! The memory functions that compiled code calls. The program could replace libc's.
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
        add x4, x1, x2; add x5, x0, x2
        cmp x2, #16
        b.lo 3f
        cmp x2, #32
        b.hi 1f
        ldr q0, [x1]; ldr q1, [x4, #-16]
        str q0, [x0]; str q1, [x5, #-16]
        ret
    1:  // The end that is stored last is loaded first, so that overlapping ranges move rightly.
        sub x3, x0, x1
        cmp x3, x2
        b.lo 6f
        ldp q2, q3, [x4, #-32]
        sub x5, x5, #32
        mov x3, x0
    2:  ldp q0, q1, [x1], #32
        stp q0, q1, [x3], #32
        cmp x3, x5
        b.lo 2b
        stp q2, q3, [x5]
        ret
    3:  tbz x2, #3, 4f
        ldr x6, [x1]; ldr x7, [x4, #-8]
        str x6, [x0]; str x7, [x5, #-8]
        ret
    4:  tbz x2, #2, 5f
        ldr w6, [x1]; ldr w7, [x4, #-4]
        str w6, [x0]; str w7, [x5, #-4]
        ret
    5:  cbz x2, 9f
        lsr x2, x2, #1
        ldrb w6, [x1]; ldrb w7, [x1, x2]; ldrb w8, [x4, #-1]
        strb w6, [x0]; strb w7, [x0, x2]; strb w8, [x5, #-1]
    9:  ret
    6:  ldp q2, q3, [x1]
        add x3, x0, #32
    7:  ldp q0, q1, [x4, #-32]!
        stp q0, q1, [x5, #-32]!
        cmp x5, x3
        b.hi 7b
        stp q2, q3, [x0]
        ret

    .p2align 5
    function memset
        mov x3, x0; add x5, x0, x2
        cmp x2, #16
        b.lo 3f
        dup v0.16b, w1
        sub x5, x5, #16
    1:  str q0, [x3], #16
        cmp x3, x5
        b.lo 1b
        str q0, [x5]
        ret
    2:  strb w1, [x3], #1
    3:  cmp x3, x5
        b.lo 2b
        ret

    .p2align 5
    function memcmp
    function bcmp
        b 2f
    1:  ldp x3, x4, [x0]; ldp x5, x6, [x1]
        cmp x3, x5
        ccmp x4, x6, #0, eq
        b.ne 4f
        add x0, x0, #16; add x1, x1, #16; sub x2, x2, #16
    2:  cmp x2, #16
        b.hs 1b
        b 4f
    3:  ldrb w3, [x0], #1; ldrb w4, [x1], #1
        sub x2, x2, #1
        subs w3, w3, w4
        b.ne 5f
    4:  cbnz x2, 3b
        mov w3, #0
    5:  mov w0, w3
        ret

    function strlen
        mov x1, x0
    1:  ldrb w2, [x1], #1
        cbnz w2, 1b
        sub x0, x1, x0; sub x0, x0, #1
        ret

    // The precompiled core library names this, though nothing here unwinds.
    function rust_eh_personality
        udf #0
    "#
);
