//! Any filter that the kernel would take can be run and wrapped, and the wrapped one adds no call that the shim never makes.
#![no_main]

use mvx_abi::Arch;
use mvx_abi::generated::numbers;
use mvx_abi::seccomp::{self, Data, Instruction, Shim, verdict};

const SHIM: Shim = Shim { page: 0x5000_0000_0000, pid: 77, leads: true };

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let filter = Vec::from_iter(bytes.chunks_exact(8).map(bytemuck::pod_read_unaligned::<Instruction>));
    if !seccomp::is_valid(&filter) {
        return;
    }
    let wrapped = seccomp::wrap(&filter, SHIM);
    assert!(seccomp::is_valid(&wrapped));
    let (number, arch) = (numbers::socket.native(), Arch::NATIVE.audit());
    let data = Data { number, arch, caller: SHIM.page + 8, arguments: [2, 1, 0, 0, 0, 0] };
    let [bare, monitored] = [&filter, &wrapped].map(|filter| verdict::allows(seccomp::run(filter, &data)));
    let reads_caller = filter.iter().any(|it| it.code == 0x20 && it.k / 8 == 1);
    assert!(reads_caller || bare == monitored);
});
