// Written by tilekit-build.
&[
    ("gfx1100", "max_pool", include_bytes!("gfx1100/max_pool.tar.xz")),
    ("gfx1100", "mean_pool", include_bytes!("gfx1100/mean_pool.tar.xz")),
    ("gfx1201", "max_pool", include_bytes!("gfx1201/max_pool.tar.xz")),
    ("gfx1201", "mean_pool", include_bytes!("gfx1201/mean_pool.tar.xz")),
    ("gfx90a", "max_pool", include_bytes!("gfx90a/max_pool.tar.xz")),
    ("gfx90a", "mean_pool", include_bytes!("gfx90a/mean_pool.tar.xz")),
    ("gfx942", "max_pool", include_bytes!("gfx942/max_pool.tar.xz")),
    ("gfx942", "mean_pool", include_bytes!("gfx942/mean_pool.tar.xz")),
    ("sm_75", "max_pool", include_bytes!("sm_75/max_pool.tar.xz")),
    ("sm_75", "mean_pool", include_bytes!("sm_75/mean_pool.tar.xz")),
    ("sm_80", "max_pool", include_bytes!("sm_80/max_pool.tar.xz")),
    ("sm_80", "mean_pool", include_bytes!("sm_80/mean_pool.tar.xz")),
    ("sm_90a", "max_pool", include_bytes!("sm_90a/max_pool.tar.xz")),
    ("sm_90a", "mean_pool", include_bytes!("sm_90a/mean_pool.tar.xz")),
]
