// Cell renderers and behaviour for the two grids. Text goes in as React children, never as HTML.
(() => {
  const renderers = (window.dashAgGridComponentFunctions ??= {});
  const functions = (window.dashAgGridFunctions ??= {});
  const setUp = ((window.dash_clientside ??= {}).mechtrace = {});
  const h = (...args) => window.React.createElement(...args);
  const badge = (text, tone, title) => h("span", { className: `badge ${tone}`, title, key: text }, text);

  // The grid's code is loaded on demand, so its API comes a little after its place on the page.
  async function readyGrid(id) {
    while (!document.querySelector(`#${id} .ag-root`)) await new Promise((wake) => setTimeout(wake, 20));
    return window.dash_ag_grid.getApiAsync(id);
  }

  // ---- The list of runs

  renderers.RunLink = ({ data }) => h("a", { href: data.url, className: "mono" }, data.id);

  // Project paths differ at their ends.
  renderers.Scope = ({ value }) => (value.length > 18 ? `…${value.slice(-17)}` : value);

  renderers.RunStatus = ({ value }) =>
    badge(value, { failed: "error", finished: "plain" }[value] ?? "warning");

  setUp.runs = async () => {
    const api = await readyGrid("runs");
    const input = Object.assign(document.createElement("input"), {
      type: "search",
      placeholder: "Filter by id, scope, status or text",
      ariaLabel: "Filter the runs",
      value: new URLSearchParams(location.search).get("q") ?? "",
      oninput: () => {
        api.setGridOption("quickFilterText", input.value);
        keepInUrl("q", input.value);
      },
    });
    document.getElementById("run-filter").replaceChildren(input);
    api.setGridOption("quickFilterText", input.value);
  };

  // ---- The call tree. Rows come in pre-order, so a span's descendants are the rows after it.

  const MAX_INDENT = 20;
  const LABELS = {
    memory_read: "read", memory_write: "write", memory_delete: "delete", session_lookup: "history",
    skill_read: "skill", skill_write: "write", skill_delete: "delete", skill_list: "offer",
    tools_offered: "offer", llm: "model",
  };
  const folded = new Set();
  let rows = [];
  let hidden = [];

  const family = (kind) => (/^(memory|skill|session|llm$|tool$)/.exec(kind) ?? ["step"])[0];

  function refold(api) {
    hidden = new Uint8Array(rows.length);
    for (let at = 0; at < rows.length; at += 1) {
      if (folded.has(at)) {
        hidden.fill(1, at + 1, at + 1 + rows[at].descendants);
        at += rows[at].descendants;
      }
    }
    api.onFilterChanged();
    api.refreshCells({ force: true });
  }

  function fold(api, row, shut) {
    if (shut && row.descendants) folded.add(row.position);
    else folded.delete(row.position);
    refold(api);
  }

  function keepInUrl(name, value) {
    const url = new URL(location);
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
    history.replaceState(null, "", url);
  }

  functions.isUnfolded = ({ data }) => !hidden[data.position];

  setUp.tree = async () => {
    const api = await readyGrid("tree");
    rows = api.getGridOption("rowData");
    api.ensureIndexVisible(api.getGridOption("context").opensAt, "middle");

    api.addEventListener("selectionChanged", () => keepInUrl("span", api.getSelectedRows()[0]?.span_id));
    api.addEventListener("cellFocused", ({ rowIndex }) => api.getDisplayedRowAtIndex(rowIndex)?.setSelected(true));
    api.addEventListener("cellKeyDown", ({ event, data }) => {
      if (event.key === "ArrowLeft" || event.key === "ArrowRight") fold(api, data, event.key === "ArrowLeft");
    });
    document.getElementById("expand-all").onclick = () => {
      folded.clear();
      refold(api);
    };
    document.getElementById("collapse-all").onclick = () => {
      rows.forEach((row) => row.depth > 0 && row.descendants && folded.add(row.position));
      refold(api);
    };
  };

  renderers.SpanName = ({ data, api }) => {
    const shut = folded.has(data.position);
    const toggle = data.descendants
      ? h("button", {
          className: "toggle",
          "aria-expanded": !shut,
          "aria-label": `${shut ? "Expand" : "Collapse"} ${data.name}`,
          onClick: () => fold(api, data, !shut),
        })
      : h("span", { className: "toggle-gap" });
    const marks = [
      ...data.findings.map((kind) => badge(kind.replaceAll("_", " "), "error")),
      data.failed && badge("failed", "error"),
      data.orphan && badge("parent missing", "warning"),
      data.unobservable && badge("not observable", "plain"),
      data.depth > MAX_INDENT && badge(`depth ${data.depth}`, "plain"),
      shut && data.findings_below > 0 && badge(`${data.findings_below} flagged`, "error", "Findings below"),
      shut && data.errors_below > 0 && badge(`${data.errors_below} failed`, "error", "Failed spans below"),
      shut && badge(`+${data.descendants}`, "plain", "Hidden spans"),
    ];
    return h(
      "div",
      { className: "span-name", style: { paddingLeft: Math.min(data.depth, MAX_INDENT) * 14 } },
      toggle,
      h("span", { className: `kind ${family(data.kind)}` }, LABELS[data.kind] ?? data.kind),
      h("span", { className: "name", title: data.name }, data.name),
      data.hits !== null && h("small", null, `${data.hits} ${data.hits === 1 ? "hit" : "hits"}`),
      marks,
      h("small", { className: "preview" }, data.preview),
    );
  };

  renderers.TimingBar = ({ data }) =>
    h(
      "div",
      { className: "timing" },
      h(
        "div",
        { className: "track" },
        h("div", {
          className: `bar ${family(data.kind)}`,
          style: { left: `${data.left * 100}%`, width: `${data.width * 100}%` },
        }),
      ),
      h("small", null, data.took),
    );
})();
