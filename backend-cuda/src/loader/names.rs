//! File names and folders, as data, so that every platform's are tested on any host.

use anyaccel_core::Version;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Platform {
    Linux,
    Windows,
}

/// The libraries of an installation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Part {
    Cudart,
    CublasLt,
    Cublas,
    Nvrtc,
    JitLink,
    Cufft,
    Cusparse,
    Cusolver,
}

/// One major release of CUDA.
#[derive(Debug, PartialEq)]
pub(super) struct Release {
    pub major: u32,
    /// The compute capabilities that its libraries have code for.
    pub oldest_gpu: Version,
    pub newest_gpu: Option<Version>,
    /// What follows a wheel's name on PyPI.
    wheel_suffix: &'static str,
}

/// Newest first.
pub(super) const RELEASES: [Release; 3] = [
    Release { major: 13, oldest_gpu: Version::new(7, 5), newest_gpu: None, wheel_suffix: "" },
    Release { major: 12, oldest_gpu: Version::new(5, 0), newest_gpu: None, wheel_suffix: "-cu12" },
    Release {
        major: 11,
        oldest_gpu: Version::new(3, 5),
        newest_gpu: Some(Version::new(9, 0)),
        wheel_suffix: "-cu11",
    },
];

impl Release {
    pub(super) fn runs_on(&self, gpu: Version) -> bool {
        gpu >= self.oldest_gpu && self.newest_gpu.is_none_or(|newest| gpu <= newest)
    }

    pub(super) fn how_to_install(&self) -> String {
        let Self { major, wheel_suffix: suffix, .. } = self;
        format!(
            "install the CUDA {major} toolkit, or run `pip install nvidia-cublas{suffix} \
             nvidia-cuda-nvrtc{suffix} nvidia-cufft{suffix} nvidia-cusolver{suffix}` in the active environment, or set \
             ACCEL_CUDA_PATH to the libraries' folder"
        )
    }
}

impl Platform {
    pub(super) const HOST: Self = if cfg!(windows) { Self::Windows } else { Self::Linux };

    pub(super) fn driver_file(self) -> &'static str {
        match self {
            Self::Linux => "libcuda.so.1",
            Self::Windows => "nvcuda.dll",
        }
    }

    pub(super) fn file(self, part: Part, major: u32) -> String {
        let plain = |version: u32| (version.to_string(), format!("64_{version}"));
        let (stem, (linux, windows)) = match (part, major) {
            (Part::Cudart, 11) => ("cudart", ("11.0".into(), "64_110".into())),
            (Part::Cudart, _) => ("cudart", plain(major)),
            (Part::CublasLt, _) => ("cublasLt", plain(major)),
            (Part::Cublas, _) => ("cublas", plain(major)),
            (Part::Cufft, _) => ("cufft", plain(major - 1)),
            (Part::Cusparse, _) => ("cusparse", plain(major.min(12))),
            (Part::Cusolver, _) => ("cusolver", plain((major - 1).max(11))),
            (Part::Nvrtc, 11) => ("nvrtc", ("11.2".into(), "64_112_0".into())),
            (Part::Nvrtc, _) => ("nvrtc", (major.to_string(), format!("64_{major}0_0"))),
            (Part::JitLink, _) => ("nvJitLink", (major.to_string(), format!("_{major}0_0"))),
        };
        match self {
            Self::Linux => format!("lib{stem}.so.{linux}"),
            Self::Windows => format!("{stem}{windows}.dll"),
        }
    }

    /// NVRTC's companion, whose name changes with each minor release.
    pub(super) fn builtins_file(self, nvrtc: Version) -> String {
        match self {
            Self::Linux => format!("libnvrtc-builtins.so.{nvrtc}"),
            Self::Windows => format!("nvrtc-builtins64_{}{}.dll", nvrtc.major(), nvrtc.minor()),
        }
    }

    /// The variable that lists the system's library folders.
    pub(super) fn path_variable(self) -> &'static str {
        match self {
            Self::Linux => "LD_LIBRARY_PATH",
            Self::Windows => "PATH",
        }
    }

    /// Where the libraries lie below a toolkit, a conda environment or a folder of wheels.
    /// `*` ends a pattern for any folder.
    pub(super) fn library_subfolders(self) -> &'static [&'static str] {
        match self {
            Self::Linux => &["", "lib64", "lib", "targets/*/lib", "nvidia/*/lib"],
            Self::Windows => &[
                "",
                "bin/x64",
                "bin",
                "Library/bin/x64",
                "Library/bin",
                "nvidia/*/bin/x86_64",
                "nvidia/*/bin",
            ],
        }
    }

    /// Where wheels lie below a Python environment.
    pub(super) fn site_packages(self) -> &'static str {
        match self {
            Self::Linux => "lib/python3*/site-packages",
            Self::Windows => "Lib/site-packages",
        }
    }

    /// Folders that the system searches, and those where containers, WSL and NixOS put the driver.
    /// A leading `$NAME` is an environment variable.
    pub(super) fn system_folders(self) -> &'static [&'static str] {
        match self {
            Self::Linux => &[
                "/usr/lib/x86_64-linux-gnu",
                "/usr/lib/aarch64-linux-gnu",
                "/usr/lib64",
                "/usr/lib",
                "/usr/local/nvidia/lib64",
                "/usr/lib/wsl/lib",
                "/run/opengl-driver/lib",
            ],
            Self::Windows => &["$SystemRoot/System32"],
        }
    }

    pub(super) fn usual_toolkits(self) -> &'static [&'static str] {
        match self {
            Self::Linux => &["/usr/local/cuda", "/usr/local/cuda-*", "/opt/cuda", "/usr/lib/cuda"],
            Self::Windows => &["$ProgramFiles/NVIDIA GPU Computing Toolkit/CUDA/v*"],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_have_the_names_that_nvidia_ships() {
        let parts = [Part::Cudart, Part::CublasLt, Part::Cublas, Part::Cufft, Part::Nvrtc];
        let names =
            |platform: Platform, major| parts.map(|part| platform.file(part, major)).join(" ");
        let expected = [
            (
                Platform::Linux,
                11,
                "libcudart.so.11.0 libcublasLt.so.11 libcublas.so.11 libcufft.so.10 libnvrtc.so.11.2",
            ),
            (
                Platform::Linux,
                13,
                "libcudart.so.13 libcublasLt.so.13 libcublas.so.13 libcufft.so.12 libnvrtc.so.13",
            ),
            (
                Platform::Windows,
                11,
                "cudart64_110.dll cublasLt64_11.dll cublas64_11.dll cufft64_10.dll nvrtc64_112_0.dll",
            ),
            (
                Platform::Windows,
                12,
                "cudart64_12.dll cublasLt64_12.dll cublas64_12.dll cufft64_11.dll nvrtc64_120_0.dll",
            ),
        ];
        for (platform, major, files) in expected {
            assert_eq!(names(platform, major), files);
        }
        let solvers =
            |major| [Part::Cusparse, Part::Cusolver].map(|part| Platform::Linux.file(part, major));
        assert_eq!(solvers(11), ["libcusparse.so.11", "libcusolver.so.11"]);
        assert_eq!(solvers(12), ["libcusparse.so.12", "libcusolver.so.11"]);
        assert_eq!(solvers(13), ["libcusparse.so.12", "libcusolver.so.12"]);
        assert_eq!(Platform::Windows.file(Part::JitLink, 13), "nvJitLink_130_0.dll");
        assert_eq!(
            Platform::Windows.builtins_file(Version::new(12, 9)),
            "nvrtc-builtins64_129.dll"
        );
        assert_eq!(Platform::Linux.builtins_file(Version::new(11, 8)), "libnvrtc-builtins.so.11.8");
    }
}
