fn main() -> std::process::ExitCode {
    capdock::main()
}
