/// Makes `$check`, a function of one `Arbitrary` value, the program's whole job.
macro_rules! entry {
    ($check:ident, $input:ty) => {
        #[cfg(fuzzing)]
        libfuzzer_sys::fuzz_target!(|input: $input| $check(input));

        #[cfg(not(fuzzing))]
        fn main() {
            for path in std::env::args_os().skip(1) {
                let bytes = std::fs::read(path).unwrap();
                let bytes = arbitrary::Unstructured::new(&bytes);
                $check(<$input as arbitrary::Arbitrary>::arbitrary_take_rest(bytes).unwrap());
            }
        }
    };
}
