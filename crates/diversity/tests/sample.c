// Structs and functions whose places are known for each way of building this.
struct bytes { char first, second[3]; };
struct pointers { char tag; void *next; };
struct wide { int small; long long large; };
struct bits { unsigned low : 3, middle : 9, high : 25; short last : 2; };
typedef struct { char tag; long count; } anonymous;
struct outer { int tag; union { int number; char text[4]; }; };
struct opaque;
#ifdef SWAP
struct swapped { int second, first; };
struct flags { unsigned on : 2, off : 1; };
#else
struct swapped { int first, second; };
struct flags { unsigned on : 1, off : 2; };
#endif

struct bytes a;
struct pointers b;
struct wide c;
struct bits d;
anonymous e;
struct outer f;
struct opaque *g;
struct swapped h;
struct flags i;

#define TEXT(x) #x
#define GAP(size) ".skip " TEXT(size) "\n"
#define FUNCTION(name) ".globl " #name "\n.type " #name ", %function\n" #name ": .skip 4\n"
#ifndef SHIFT
#define SHIFT 0
#endif
__asm__(".pushsection .text\n.balign 256\n" FUNCTION(_start) GAP(256 + SHIFT) FUNCTION(moved) ".popsection");
