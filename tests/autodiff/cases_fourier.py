from tests.autodiff.checking import Case, complex_normal, normal, op

X, Z = normal(2, 3, 4), complex_normal(2, 3, 4)
# Even and odd lengths, some of which cut the input short.
LENGTHS = [("", [4]), ("", [3]), ("2D", [2, 4]), ("2D", [3, 3]), ("3D", [2, 3, 4])]

CASES = [
    *(Case(name, op(name), Z) for name in ["FFT", "FFT2D", "FFT3D", "IFFT", "IFFT2D", "IFFT3D"]),
    *(Case(f"RFFT{d} {n}", op(f"RFFT{d}", n, Tcomplex="complex128"), X) for d, n in LENGTHS),
    *(Case(f"IRFFT{d} {n}", op(f"IRFFT{d}", n, Treal="float64"), Z) for d, n in LENGTHS),
]
