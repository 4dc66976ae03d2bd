-- Loads the Python modules, which `_plot_modules()` returns, once in a backend.

CREATE FUNCTION _draw(kind text, data text) RETURNS text
LANGUAGE plpython3u SET search_path = pg_catalog, pg_temp AS $$
import json, os, sys, types, warnings

if "draw" not in SD:
    # A backend must have no threads. The font cache goes where PostgreSQL cleans up.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    os.makedirs("base/pgsql_tmp", 0o700, exist_ok=True)
    os.environ.setdefault("MPLCONFIGDIR", os.path.abspath("base/pgsql_tmp/pgsql_tmp_benchprobe_plot"))
    try:
        import matplotlib
        problem = None if matplotlib.__version_info__ >= (3, 6) else "It is " + matplotlib.__version__ + "."
    except (ImportError, AttributeError) as error:
        problem = str(error)
    if problem:
        plpy.error("charts need matplotlib 3.6 or later", detail=problem, sqlstate="0A000",
                   hint="Install it for the server's Python (on Debian: apt install python3-matplotlib).")
    modules = plpy.execute("SELECT * FROM benchprobe._plot_modules()")
    others = {row["name"]: sys.modules.get(row["name"]) for row in modules}
    try:
        for row in modules:
            module = sys.modules[row["name"]] = types.ModuleType(row["name"])
            exec(compile(row["source"], row["name"] + ".py", "exec"), module.__dict__)
    finally:
        for name, other in others.items():
            sys.modules.pop(name, None)
            sys.modules.update({name: other} if other else {})
    SD["draw"] = module.draw
with warnings.catch_warnings():
    # Of glyphs that its own font lacks; the browser draws the text.
    warnings.simplefilter("ignore")
    return SD["draw"](kind, json.loads(data)).encode("ascii", "xmlcharrefreplace").decode()
$$;
COMMENT ON FUNCTION _draw IS 'Internal: a chart of rows that are given as JSON.';

CREATE FUNCTION plot(experiment text, kind text DEFAULT 'forest', baseline text DEFAULT NULL) RETURNS text
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT benchprobe._draw(kind, data::text)
    FROM benchprobe._experiment(experiment) e, benchprobe._plot_rows(e, kind, benchprobe._baseline(e.id, baseline)) AS data
    WHERE data IS NOT NULL
$$;
COMMENT ON FUNCTION plot IS 'A chart of an experiment as SVG; null if it has nothing of that kind to show.';

COMMENT ON FUNCTION _plot_modules IS 'Internal: the Python that draws.';
REVOKE ALL ON FUNCTION _plot_modules, _plot_rows, _draw, plot FROM PUBLIC;
