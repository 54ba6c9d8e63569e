"""libsamovar through ctypes, as a program in another language loads it."""

import ctypes
import json
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p

CALLBACK = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_size_t)


class RequestOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("on_event", CALLBACK),
        ("on_notice", CALLBACK),
        ("user_data", c_void_p),
        ("cancellation", c_void_p),
    )


def gathering(texts):
    def add(_, text, count):
        texts.append(ctypes.string_at(text, count).decode())
        return 0

    return CALLBACK(add)


class LibraryModel:
    def __init__(self, build_folder, path, template=None, context=512):
        self.library = ctypes.CDLL(build_folder / ("libsamovar.dylib" if sys.platform == "darwin" else "libsamovar.so"))
        self.library.samovar_last_error.restype = c_char_p
        self.model, self.notices = c_void_p(), []
        file = c_char_p(template and bytes(template))
        options = (c_size_t * 10)(80, context, *[0] * 7, ctypes.cast(file, c_void_p).value or 0)
        assert self.library.samovar_load(bytes(path), options, byref(self.model)) == 0, self.last_error

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.library.samovar_free(self.model)

    @property
    def last_error(self):
        return self.library.samovar_last_error().decode()

    def call(self, name, *arguments):
        """Calls samovar_NAME with the model as its first argument, and expects success."""
        assert getattr(self.library, f"samovar_{name}")(self.model, *arguments) == 0, self.last_error

    def request(self, route, body):
        """Calls samovar_request, and returns its events as parsed JSON."""
        events = []
        options = RequestOptions(ctypes.sizeof(RequestOptions), gathering(events), gathering(self.notices))
        self.call("request", route.encode(), json.dumps(body).encode(), byref(options))
        return [json.loads(event) for event in events]
