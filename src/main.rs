/// A busy daemon would spend a quarter of its time in glibc's allocator, which also keeps the memory of every peak.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    capdock::main()
}
