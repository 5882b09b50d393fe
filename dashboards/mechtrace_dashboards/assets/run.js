// A run's tree. Spans come as columns in pre-order, so a span's descendants are the rows after it.
// Only the rows in view are in the page.
(() => {
  const { el, count, urlWith, json } = window.mechtraceDom;
  const ROW = 28;
  const MAX_INDENT = 12;
  const LABELS = new Map(Object.entries({
    memory_read: "read", memory_write: "write", memory_delete: "delete", session_lookup: "history",
    skill_read: "skill", skill_write: "write", skill_delete: "delete", skill_list: "offer",
    tools_offered: "offer", llm: "model", missing: "?",
  }));
  const KEYS = [
    ["↓ ↑ or j k", "Next, previous span"],
    ["→ ← or l h", "Expand or go to the first child; collapse or go to the parent"],
    ["Home End PgUp PgDn", "First span, last span, a screen up or down"],
    ["[ ]", "Collapse all, expand all"],
    ["/", "Search all text"],
    ["n N", "Next, previous match"],
    ["e E", "Next, previous error or finding"],
    ["w", "Open the write behind the first item of this read"],
    ["m", "Copy the run as Markdown"],
    ["?", "This list"],
  ];
  const family = (kind) => (/^(memory|skill|session|llm$|tool$|missing$)/.exec(kind) ?? ["step"])[0];
  const badge = (text, tone, title = "") => el("span", { className: `badge ${tone}`, title }, text);
  let actions;

  function duration(micros) {
    const ms = micros / 1000;
    if (ms < 0.1) return "<0.1 ms";
    if (ms < 1e3) return `${ms.toFixed(ms < 10 ? 1 : 0)} ms`;
    if (ms < 12e4) return `${(ms / 1e3).toFixed(1)} s`;
    return ms < 72e5 ? `${(ms / 6e4).toFixed(1)} min` : `${(ms / 36e5).toFixed(1)} h`;
  }

  async function copyRun(run) {
    const button = document.getElementById("copy-run");
    const url = `/_run.md?${new URLSearchParams({ id: run })}`;
    try {
      await navigator.clipboard.writeText(await (await fetch(url)).text());
      button.textContent = "Copied";
      setTimeout(() => (button.textContent = "Copy as Markdown"), 2000);
    } catch {
      open(url); // a page on plain HTTP from another machine has no clipboard
    }
  }

  const searchIn = async (run, q) => (q?.trim() ? json(`/_search.json?${new URLSearchParams({ id: run, q })}`) : {});

  function show(root, { columns: spans, traces, opens_at: opensAt }, foundAtFirst) {
    const run = root.dataset.run;
    const size = spans.span_id.length;
    const length = spans.start.reduce((last, start, at) => Math.max(last, start + spans.took[at]), 1);
    const folded = new Uint8Array(size);
    const parents = new Int32Array(size);
    const path = [];
    spans.depth.forEach((depth, at) => {
      path[depth] = at;
      parents[at] = depth ? path[depth - 1] : -1;
    });
    const isProblem = (at) => spans.failed[at] || spans.findings[at] || spans.culprit[at];
    const problems = [...folded.keys()].filter(isProblem);
    const drawn = new Map();
    const detail = window.mechtraceDom.detailPane(document.getElementById("detail"));
    const showInChat = run && window.mechtraceDom.chatPane(document.getElementById("chat"), run, choose);
    let visible, chosen, typing;
    let matches = new Set();

    const button = (text, onclick, title = "") => el("button", { type: "button", onclick, title }, text);
    const search = el("input", { type: "search", placeholder: `Search all text of ${count(size, "span")}`, ariaLabel: "Search the spans" });
    const tally = el("small", { role: "status", className: "tally" });
    const rows = el("div", { className: "span-rows" });
    const port = el("div", { className: "span-port", role: "tree", ariaLabel: "Spans", tabIndex: 0 }, rows);
    const help = el(
      "dialog",
      { className: "keys", ariaLabel: "Keys" },
      el("h2", {}, "Keys"),
      el("dl", {}, KEYS.flatMap(([keys, meaning]) => [el("dt", {}, el("kbd", {}, keys)), el("dd", {}, meaning)])),
      button("Close", () => help.close()),
    );

    function marks(at) {
      const [errors, findings] = [spans.errors_below[at], spans.findings_below[at]];
      return [
        spans.culprit[at] > 0 && badge("culprit", "error", "Blame confirmed an item of this read"),
        ...spans.findings[at].split(" ").map((kind) => kind && badge(kind.replaceAll("_", " "), "error")),
        spans.failed[at] > 0 && badge("failed", "error"),
        spans.withheld[at] > 0 && badge(`${spans.withheld[at]} withheld`, "warning"),
        spans.orphan[at] > 0 && badge("parent in a cycle", "warning"),
        spans.unobservable[at] > 0 && badge("not observable", "plain"),
        findings > 0 && badge(`↳ ${findings.toLocaleString("en")} flagged`, "error below", "Findings below"),
        errors > 0 && badge(`↳ ${errors.toLocaleString("en")} failed`, "error below", "Failed spans below"),
        spans.depth[at] > MAX_INDENT && badge(`depth ${spans.depth[at]}`, "plain"),
        folded[at] > 0 && badge(`+${spans.descendants[at].toLocaleString("en")}`, "plain", "Hidden spans"),
      ];
    }

    function row(at, place) {
      const [kind, name, depth] = [spans.kind[at], spans.name[at], spans.depth[at]];
      const toggle = spans.descendants[at]
        ? el("button", { className: "toggle", tabIndex: -1, ariaExpanded: !folded[at], ariaLabel: `${folded[at] ? "Expand" : "Collapse"} ${name}` })
        : el("span", { className: "toggle-gap" });
      const label = el(
        "div",
        { className: "span-name" },
        toggle,
        el("span", { className: `kind ${family(kind)}`, title: kind }, LABELS.get(kind) ?? kind),
        el(matches.has(at) ? "mark" : "span", { className: "name", title: name }, name),
        spans.hits[at] !== null && el("small", {}, count(spans.hits[at], "hit")),
        marks(at),
        el("small", { className: "preview" }, spans.preview[at]),
      );
      label.style.paddingLeft = `${Math.min(depth, MAX_INDENT) * 14}px`;
      const bar = el("div", { className: `bar ${spans.failed[at] ? "error" : family(kind)}` });
      Object.assign(bar.style, { left: `${(100 * spans.start[at]) / length}%`, width: `${(100 * spans.took[at]) / length}%` });
      const took = el("small", {}, kind === "missing" ? "–" : duration(spans.took[at]));
      const timing = el("div", { className: "timing", title: `Began ${duration(spans.start[at])} in` }, el("div", { className: "track" }, bar), took);
      const node = el("div", { className: "span-row", id: `span-${at}`, role: "treeitem", ariaLevel: depth + 1 }, label, timing);
      if (spans.descendants[at]) node.ariaExpanded = !folded[at];
      node.style.top = `${place * ROW}px`;
      node.onclick = ({ target }) => {
        if (target === toggle && spans.descendants[at]) fold(at, !folded[at]);
        else choose(at);
        port.focus({ preventScroll: true });
      };
      return node;
    }

    function draw() {
      const first = Math.max(0, Math.floor(port.scrollTop / ROW) - 5);
      const wanted = visible.slice(first, first + Math.ceil(port.clientHeight / ROW) + 10);
      for (const [at, node] of drawn) {
        if (wanted.includes(at)) continue;
        node.remove();
        drawn.delete(at);
      }
      let before = null;
      wanted.forEach((at, n) => {
        if (!drawn.has(at)) {
          drawn.set(at, row(at, first + n));
          if (before) before.after(drawn.get(at));
          else rows.prepend(drawn.get(at));
        }
        before = drawn.get(at);
        before.ariaSelected = at === chosen;
      });
    }

    function relist() {
      visible = [];
      for (let at = 0; at < size; at += 1 + (folded[at] ? spans.descendants[at] : 0)) visible.push(at);
      drawn.clear();
      rows.replaceChildren();
      rows.style.height = `${visible.length * ROW}px`;
      draw();
    }

    // The selection moves up to the outermost span that hides it.
    function refold() {
      relist();
      let shown = chosen;
      for (let above = parents[chosen]; above >= 0; above = parents[above]) if (folded[above]) shown = above;
      if (shown !== chosen) choose(shown);
    }

    function fold(at, shut) {
      folded[at] = shut;
      refold();
    }

    function foldAll(shut) {
      folded.forEach((_, at) => (folded[at] = shut && spans.depth[at] > 0 && spans.descendants[at] > 0));
      refold();
    }

    function choose(at) {
      if (at === undefined || at < 0) return;
      if (!visible.includes(at)) {
        for (let above = parents[at]; above >= 0; above = parents[above]) folded[above] = 0;
        relist();
      }
      const top = visible.indexOf(at) * ROW;
      const least = top + ROW - port.clientHeight;
      const far = port.scrollTop > top + ROW || port.scrollTop < least - ROW;
      port.scrollTop = far ? (top + least) / 2 : Math.min(top, Math.max(least, port.scrollTop));
      if (at !== chosen) {
        const data = { id: run, trace: traces[spans.trace[at]], span: spans.span_id[at], kind: spans.kind[at] };
        history.replaceState(null, "", urlWith({ span: data.span }));
        detail.show(data);
        if (showInChat) showInChat(at);
      }
      chosen = at;
      port.setAttribute("aria-activedescendant", `span-${at}`);
      countMatches();
      draw();
    }

    function countMatches() {
      const place = [...matches].indexOf(chosen) + 1;
      const total = matches.size.toLocaleString("en");
      tally.textContent = !search.value.trim() ? "" : place ? `${place.toLocaleString("en")} of ${total}` : `${total} found`;
    }

    // A span matches if it has every word. If none does, those that have any will do.
    function showMatches(found, jumps) {
      const labels = (at) =>
        [spans.kind[at], LABELS.get(spans.kind[at]), spans.span_id[at], spans.findings[at].replaceAll("_", " "), spans.failed[at] ? "failed" : ""].join(" ");
      const tests = Object.entries(found.spans ?? {}).map(([word, ids]) => {
        const having = new Set(ids);
        return (at) => having.has(spans.span_id[at]) || labels(at).includes(word.toLowerCase());
      });
      const some = [...folded.keys()].filter((at) => tests.some((has) => has(at)));
      const every = some.filter((at) => tests.every((has) => has(at)));
      window.mechtraceDom.highlight(Object.keys(found.spans ?? {}));
      matches = new Set(every.length ? every : some);
      relist();
      if (jumps && !matches.has(chosen)) next([...matches]);
      countMatches();
      if (found.problem) tally.textContent = found.problem;
    }

    const move = (by) => choose(visible[Math.max(0, Math.min(visible.length - 1, visible.indexOf(chosen) + by))]);
    const next = (among) => choose(among.find((at) => at > chosen) ?? among[0]);
    const previous = (among) => choose(among.findLast((at) => at < chosen) ?? among.at(-1));
    const screen = () => Math.floor(port.clientHeight / ROW) - 1;
    const inward = () => spans.descendants[chosen] && (folded[chosen] ? fold(chosen, false) : move(1));
    const outward = () => (spans.descendants[chosen] && !folded[chosen] ? fold(chosen, true) : choose(parents[chosen]));
    actions = {
      ArrowDown: () => move(1), j: () => move(1), ArrowUp: () => move(-1), k: () => move(-1),
      ArrowRight: inward, l: inward, ArrowLeft: outward, h: outward,
      Home: () => move(-size), End: () => move(size), PageDown: () => move(screen()), PageUp: () => move(-screen()),
      "[": () => foldAll(true), "]": () => foldAll(false),
      "/": () => search.select(), n: () => next([...matches]), N: () => previous([...matches]),
      e: () => next(problems), E: () => previous(problems),
      w: () => detail.shown.then(() => document.querySelector("#detail .origin")?.click()),
      m: () => run && copyRun(run),
      "?": () => help.showModal(),
    };

    search.value = new URLSearchParams(location.search).get("q") ?? "";
    search.oninput = () => {
      history.replaceState(null, "", urlWith({ q: search.value }));
      clearTimeout(typing);
      const q = search.value;
      typing = setTimeout(() => searchIn(run, q).then((found) => q === search.value && root.isConnected && showMatches(found, true)), 150);
    };
    search.onkeydown = (event) => {
      if (event.key === "Enter") (event.shiftKey ? previous : next)([...matches]);
      if (event.key !== "Escape" && event.key !== "ArrowDown") return;
      event.preventDefault();
      port.focus();
    };
    const toolbar = el(
      "div",
      { className: "span-tools" },
      search,
      tally,
      problems.length > 0 && button(`Next problem (${problems.length.toLocaleString("en")})`, actions.e, "Key: e"),
      button("Expand all", actions["]"], "Key: ]"),
      button("Collapse all", actions["["], "Key: ["),
      Object.assign(button("?", actions["?"]), { ariaLabel: "Keys" }),
    );
    const axis = el("div", { className: "timing" }, el("span", { className: "track" }, el("span", {}, "0"), el("span", {}, duration(length))), el("small", {}, "Took"));
    root.replaceChildren(toolbar, el("div", { className: "span-head" }, el("span", {}, count(size, "span")), axis), port, help);
    if (run) document.getElementById("copy-run").onclick = actions.m;
    port.onscroll = draw;
    relist();
    const wanted = new URLSearchParams(location.search).get("span");
    const linked = spans.span_id.indexOf(wanted);
    if (wanted && linked < 0) toolbar.after(el("p", { className: "notice" }, `This run has no span ${wanted}.`));
    choose(linked < 0 ? opensAt : linked);
    showMatches(foundAtFirst, !wanted);
    new ResizeObserver(draw).observe(port);
    port.focus({ preventScroll: true });
  }

  addEventListener("keydown", (event) => {
    if (!actions || !document.getElementById("tree")?.firstChild || !Object.hasOwn(actions, event.key) || event.metaKey) return;
    // With AltGr, which some layouts need for brackets, both of these are set.
    if (event.ctrlKey !== event.altKey || event.target.closest("input, dialog, .next-steps")) return;
    if (event.key.length > 1 && event.target.closest("aside, #chat")) return;
    event.preventDefault();
    actions[event.key]();
  });

  async function openTree(root) {
    actions = null; // those of the last run that was open
    const tree = await json(`/_run.json?${new URLSearchParams({ id: root.dataset.run })}`);
    const found = await searchIn(root.dataset.run, new URLSearchParams(location.search).get("q"));
    if (!root.isConnected) return;
    if (tree.columns?.span_id.length) show(root, tree, found);
    else root.replaceChildren(el("p", { className: "notice" }, tree.problem ?? "Every span is in a run."));
  }

  ((window.dash_clientside ??= {}).mechtrace ??= {}).tree = () => void openTree(document.getElementById("tree"));
})();
