// The list of runs. The address holds all its state, and the server filters, sorts and pages.
(() => {
  const { el, count, urlWith, json, visit } = window.mechtraceDom;
  const query = () => new URLSearchParams(location.search);
  const badge = (text, tone) => el("span", { className: `badge ${tone}` }, text);
  const FIELDS = ["q", "scope", "status", "finding", "min_score", "max_score", "since", "until"];
  const CHIPS = ["label", "catalogue", "calls"]; // filters that have no field of their own
  const FINDINGS = [["", "all"], ["any", "any finding"], ["error", "any error"], ["none", "no finding"]];
  let parts, generation, typing;
  let requests = 0;

  function go(changes, how = "pushState") {
    history[how](null, "", urlWith({ from: "", ...changes }));
    load();
  }

  // A real link, so that it can be opened in a tab, but a plain click stays on the page.
  function link(text, changes, properties) {
    const onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      go(changes);
    };
    return el("a", { href: urlWith({ from: "", ...changes }), onclick, ...properties }, text);
  }

  const withLabel = (label) => ({ label: [...new Set([...query().getAll("label"), label])] });

  function filters() {
    const field = (text, ...controls) => el("label", {}, el("small", {}, text), el("span", {}, controls));
    const input = (name, properties) => el("input", { name, autocomplete: "off", ...properties });
    const score = (name, placeholder, ariaLabel) => input(name, { type: "number", step: "any", placeholder, ariaLabel });
    const time = (name) => input(name, { type: "datetime-local" });
    const scope = input("scope", { placeholder: "all" });
    scope.setAttribute("list", "run-scopes");
    const form = el(
      "form",
      { className: "run-filters", role: "search", onsubmit: (event) => event.preventDefault() },
      field("Text", input("q", { type: "search", placeholder: "Any text of a run", ariaLabel: "Filter the runs" })),
      field("Scope", scope, el("datalist", { id: "run-scopes" })),
      field("Label", input("label", { placeholder: "name=value" })),
      field("Status", el("select", { name: "status", ariaLabel: "Status" })),
      field("Problem", el("select", { name: "finding", ariaLabel: "Problem" })),
      field("Score", score("min_score", "min", "Lowest score"), score("max_score", "max", "Highest score")),
      field("Started from (UTC)", time("since")),
      field("Until (UTC)", time("until")),
    );
    form.onchange = ({ target }) => {
      if (target.name === "label") {
        const label = target.value.trim();
        target.value = "";
        if (label) go(withLabel(label));
      } else if (target.name !== "q") go({ [target.name]: target.value });
    };
    // One step of history for a search, however many keys it took.
    form.q.oninput = () => {
      clearTimeout(typing);
      const how = query().has("q") && form.q.value ? "replaceState" : "pushState";
      typing = setTimeout(() => form.isConnected && go({ q: form.q.value }, how), 350);
    };
    return form;
  }

  function offer(list, options) {
    if (list.dataset.options === JSON.stringify(options)) return;
    list.dataset.options = JSON.stringify(options);
    list.replaceChildren(...options.map(([value, text]) => el("option", { value }, text)));
  }

  function showChoices(page) {
    const { form } = parts;
    const kinds = [...FINDINGS, ...page.kinds.map((kind) => [kind, kind.replaceAll("_", " ")])];
    const wanted = query().get("finding") ?? "";
    offer(form.finding, kinds.some(([value]) => value === wanted) ? kinds : [...kinds, [wanted, `finding ${wanted}`]]);
    offer(form.status, [["", "all"], ...page.statuses.map((status) => [status, status])]);
    offer(form.querySelector("datalist"), page.scopes.map((scope) => [scope]));
    for (const name of ["finding", "status"]) form[name].value = query().get(name) ?? "";
  }

  function showFields() {
    for (const name of FIELDS) {
      const value = query().get(name) ?? "";
      const control = parts.form[name];
      const shown = control.type === "datetime-local" && value.length === 10 ? `${value}T00:00` : value;
      if (control.value !== shown) control.value = shown;
    }
  }

  function showTitle(page) {
    const chips = CHIPS.flatMap((name) => {
      const values = query().getAll(name);
      const without = (value) => ({ [name]: values.filter((other) => other !== value) });
      return values.map((value) => link(`${name === "calls" ? `${value} calls` : value} ×`, without(value), { className: "chip", title: "Remove this filter" }));
    });
    const filtered = chips.length > 0 || FIELDS.some((name) => query().has(name));
    const none = Object.fromEntries([...FIELDS, ...CHIPS].map((name) => [name, ""]));
    const narrowed = filtered ? `${page.matching?.toLocaleString("en")} of ` : "";
    parts.title.replaceChildren(
      el("h1", {}, page.problem ? "Runs" : narrowed + count(page.total, "run")),
      el("span", { className: "chips" }, chips, (filtered || page.problem) && link("Clear filters", { ...none, sort: "" })),
    );
    parts.outside.replaceChildren(page.outside > 0 ? el("a", { href: "/run" }, `${count(page.outside, "span")} outside any run`) : "");
    Object.assign(parts.download, { hidden: !page.matching, search: location.search });
  }

  // The file has what the fields say now, even if the list has yet to follow them.
  function aimDownload() {
    const typed = Object.fromEntries(["q", "scope"].map((name) => [name, parts.form[name].value]));
    parts.download.search = new URL(urlWith(typed), location.href).search;
  }

  function problems(run) {
    const error = `${run.errors > 1 ? `${run.errors} errors, first ` : ""}${run.error}`;
    return [
      ...run.kinds.map((kind) => badge(kind.replaceAll("_", " "), run.error_kinds.includes(kind) ? "error" : "warning")),
      run.error && el("a", { href: run.error_url, className: "run-error", title: error }, `✕ ${error}`),
    ];
  }

  // Each is: heading, name to sort by, width, cell, class.
  function columns(page) {
    const tones = { failed: "error", finished: "plain" };
    const scopeWidth = 24 + 7 * Math.max(8, ...page.runs.map((run) => run.short_scope.length));
    const text = (value) => value && el("span", { title: value }, value);
    const label = (name) => (run) =>
      Object.hasOwn(run.labels, name) && link(run.labels[name] ?? "null", withLabel(`${name}=${run.labels[name]}`), { className: "quiet", title: `Only ${name}=${run.labels[name]}` });
    return [
      ["Run", "run_id", 104, (run) => el("a", { href: run.url, className: "mono run-link", title: run.run_id }, run.short_id)],
      ["Started (UTC)", "start_time", 136, (run) => el("span", { title: run.start_time }, run.start_time.slice(0, 16))],
      ["Scope", "scope", scopeWidth, (run) => link(el("bdi", {}, run.short_scope), { scope: run.scope }, { className: "quiet", title: `Only ${run.scope}` })],
      ["Status", "status", 104, (run) => badge(run.status, tones[run.status] ?? "warning"), "status"],
      ["Score", "score", 68, (run) => (run.score === null ? "–" : String(Number(run.score.toPrecision(3)))), "number"],
      ["Took", "duration_ms", 72, (run) => run.took, "number"],
      ["Spans", "spans", 70, (run) => run.spans.toLocaleString("en"), "number"],
      ["Problems", "problems", 150, problems, "problems"],
      ["Input", "input", null, (run) => text(run.input)],
      ["Output", "output", null, (run) => text(run.output)],
      ...page.labels.map((name) => [name, `label:${name}`, 72, label(name)]),
    ];
  }

  function heading([title, name, width, , className = ""]) {
    const sort = query().get("sort") ?? "-start_time";
    const order = { [name]: "ascending", [`-${name}`]: "descending" }[sort];
    const largestFirst = order ? order === "ascending" : ["start_time", "duration_ms", "spans", "problems"].includes(name);
    const sorter = link(title, { sort: largestFirst ? `-${name}` : name }, { title: `Sort by ${title}` });
    const cell = el("th", { scope: "col", className, ariaSort: order ?? null }, sorter);
    if (width) cell.style.width = `${width}px`;
    return cell;
  }

  function showTable(page) {
    if (page.problem || !page.runs.length) {
      const empty = page.total ? (page.why_none ?? "No run passes these filters.") : "No runs yet. They will appear here as they arrive.";
      parts.sheet.replaceChildren(el("p", { className: "notice", role: "status" }, page.problem ?? empty));
      return parts.foot.replaceChildren();
    }
    const shown = columns(page);
    const row = (run) => {
      const node = el("tr", {}, shown.map(([, , , cell, className = ""]) => el("td", { className }, cell(run))));
      shown.forEach(([title, name], at) => Object.assign(node.cells[at].dataset, { label: title, name }));
      node.dataset.run = run.run_id;
      node.onclick = ({ target }) => void (target.closest("a") || String(getSelection()) || visit(run.url));
      return node;
    };
    const table = el("table", {}, el("thead", {}, el("tr", {}, shown.map(heading))), el("tbody", {}, page.runs.map(row)));
    table.style.minWidth = `${shown.reduce((sum, [, , width]) => sum + (width ?? 140), 0)}px`;
    parts.sheet.replaceChildren(table);
    const range = [page.first + 1, page.first + page.runs.length, page.matching].map((n) => n.toLocaleString("en"));
    const step = (text, from) => (from === null ? el("span", {}, text) : link(text, { from }));
    parts.foot.replaceChildren(
      el("span", {}, page.more_labels > 0 && `${count(page.more_labels, "more label")}: see a run, or the CSV`),
      el("span", {}, `${range[0]}–${range[1]} of ${range[2]}`),
      step("Previous", page.previous),
      step("Next", page.next),
    );
  }

  // Gives a function that puts the focus, and the row at the top of a scrolled list, back where they were.
  function notePlace(arriving) {
    const { root, sheet } = parts;
    const rows = () => [...sheet.querySelectorAll("tbody tr")];
    const again = (old) => rows().find((row) => row.dataset.run === old.dataset.run);
    const top = arriving && sheet.scrollTop > 0 && rows().find((row) => row.offsetTop >= sheet.scrollTop);
    const gap = top && top.offsetTop - sheet.scrollTop;
    const focused = root.contains(document.activeElement) && document.activeElement.closest("a");
    const owner = focused && focused.closest("tbody tr");
    return {
      top: top && top.dataset.run,
      inView: top && sheet.clientHeight / top.offsetHeight,
      restore() {
        sheet.scrollTop = top && again(top) ? again(top).offsetTop - gap : 0;
        const links = focused ? [...((owner && again(owner)) || root).querySelectorAll("a")] : [];
        links.find((other) => other.textContent === focused.textContent)?.focus({ preventScroll: true });
      },
    };
  }

  async function load(arriving = false) {
    const request = ++requests;
    if (!arriving) showFields();
    const page = await json(`/_runs.json${location.search}`);
    if (request !== requests || !parts.root.isConnected) return;
    const place = notePlace(arriving);
    const placeOnPage = page.runs?.findIndex((run) => run.run_id === place.top);
    const pushedOff = placeOnPage < 0 || placeOnPage >= page.runs?.length - place.inView;
    if (place.top && pushedOff && page.next && !query().has("from") && page.runs[0].run_id !== parts.firstRun) {
      // New runs would push what is being read off this page, so it stops following the top.
      history.replaceState(null, "", urlWith({ from: parts.firstRun }));
      return load(true);
    }
    if (arriving && page.problem) return;
    parts.firstRun = page.runs?.[0]?.run_id;
    if (!page.problem) showChoices(page);
    showTitle(page);
    showTable(page);
    place.restore();
    parts.root.dataset.ready = "";
  }

  async function follow() {
    const status = document.hidden || !parts.root.isConnected ? {} : await json("/_status");
    if (status.generation && status.generation !== generation) {
      generation = status.generation;
      await load(true);
    }
    setTimeout(follow, 1000);
  }

  ((window.dash_clientside ??= {}).mechtrace ??= {}).runs = () => {
    const root = document.getElementById("runs");
    if (parts?.root === root && root.firstChild) return;
    root.closest("main").dataset.follows = "false"; // or the frame would draw it anew, and lose the place
    generation = Number(root.closest("main").dataset.generation);
    if (!parts) setTimeout(follow, 1000);
    parts = {
      root,
      title: el("div", { className: "title" }),
      outside: el("span"),
      download: el("a", { href: "/_runs.csv", download: "runs.csv", hidden: true, onclick: aimDownload }, "Download CSV"),
      form: filters(),
      sheet: el("div", { className: "run-sheet" }),
      foot: el("div", { className: "run-foot" }),
    };
    const head = el("div", { className: "title" }, parts.title, el("span", { className: "run-actions" }, parts.outside, parts.download));
    root.replaceChildren(head, parts.form, parts.sheet, parts.foot);
    load();
  };
})();
