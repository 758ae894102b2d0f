"""Linear algebra, SIMD and tiled matrices."""
