import warnings

from mmagri.upstream import silence_known_warnings


def test_a_known_warning_is_silenced_only_where_upstream_raises_it():
    message = "pkg_resources is deprecated as an API"
    with warnings.catch_warnings(record=True, action="always") as shown:
        silence_known_warnings()
        for text, module in [(message, "mmengine.utils"), (message, "robot"), ("other", "mmengine.utils")]:
            warnings.warn_explicit(text, UserWarning, module, 1, module=module)
    assert [(str(w.message), w.filename) for w in shown] == [(message, "robot"), ("other", "mmengine.utils")]
