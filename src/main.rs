// Loading the unwinder as a shared library would slow every start.
#[cfg(target_env = "gnu")]
#[link(name = "gcc_eh", kind = "static")]
unsafe extern "C" {}

fn main() -> std::process::ExitCode {
    wardfs::cli::main()
}
