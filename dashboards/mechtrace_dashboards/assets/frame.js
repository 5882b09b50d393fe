// Moves between pages without a reload, and says in the header how current the page is.
// A newer audit never redraws a page under someone's hands.
(() => {
  let touched = false;
  let asked = 0;
  let arrival = {}; // where to scroll once the page is drawn; null after a redraw, which stays in place
  let drawnMain, wasUnreachable;
  for (const name of ["pointerdown", "keydown", "wheel"]) {
    addEventListener(name, () => (touched = true), { capture: true, passive: true });
  }
  history.scrollRestoration = "manual";

  const setProps = (id, props) => window.dash_clientside.set_props(id, props);
  const address = (moved) => ({ path: location.pathname, search: location.search, moved, at: Date.now() });
  const tabs = () => [...document.querySelectorAll("#tabs a")];
  const isPage = (path, among = tabs()) => among.some((tab) => tab.dataset.paths.split(" ").includes(path));

  function redraw() {
    touched = false;
    setProps("address", { data: address(false) });
  }

  function markTab() {
    for (const tab of tabs()) tab.ariaCurrent = isPage(location.pathname, [tab]) ? "page" : null;
  }

  function move() {
    [touched, arrival] = [false, { top: history.state?.top }];
    markTab();
    setProps("page", { children: { namespace: "dash_html_components", type: "P", props: { className: "loading", children: "Loading" } } });
    setProps("address", { data: address(true) });
  }

  window.mechtraceDom.visit = (url) => {
    history.replaceState({ top: scrollY }, "");
    if (String(new URL(url, location.href)) === location.href) history.replaceState(null, "");
    else history.pushState(null, "", url);
    move();
  };
  ((window.dash_clientside ??= {}).mechtrace ??= {}).address = () => (markTab(), address(true));
  addEventListener("popstate", move);
  addEventListener("mechtrace:redraw", redraw);
  addEventListener("click", (event) => {
    if (event.target.id === "newer") return redraw();
    const link = event.target.closest?.("a[href]:not([target], [download])");
    const isPlain = !(event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
    if (!link || !isPlain || link.origin !== location.origin || !isPage(link.pathname)) return;
    event.preventDefault();
    window.mechtraceDom.visit(link.href);
  });

  // A page is drawn too late for a #fragment. So `at=` in its address names the section to open at, or else the
  // page marks an element with data-opens.
  function scrollOnArrival() {
    const section = new URLSearchParams(location.search).get("at");
    const target = document.querySelector(section ? `[data-section="${CSS.escape(section)}"]` : "[data-opens]");
    scrollTo(0, arrival.top ?? 0);
    if (arrival.top === undefined && target?.getBoundingClientRect().top > innerHeight * 0.6) target.scrollIntoView();
  }

  new MutationObserver(() => {
    const heading = document.querySelector("main h1")?.textContent.trim().slice(0, 100);
    const title = heading ? `${heading} · mechtrace` : "mechtrace";
    if (document.title !== title) document.title = title;
    const main = document.querySelector("main");
    if (!main || main === drawnMain) return;
    drawnMain = main;
    if (arrival) scrollOnArrival();
    dispatchEvent(new CustomEvent("mechtrace:drawn", { detail: { moved: Boolean(arrival) } }));
    arrival = null;
  }).observe(document.body, { childList: true, characterData: true, subtree: true });

  function words(status) {
    if (status.problem) return `The audit is behind: ${status.problem}`;
    if (!status.generation) return "Auditing the store";
    if (status.behind_seconds === null) return "";
    return `The audit is behind: auditing new data${status.behind_seconds > 2 ? `, ${status.behind_seconds} s` : ""}`;
  }

  function show(status) {
    const label = document.getElementById("status");
    if (!label) return;
    if (label.textContent !== words(status)) label.textContent = label.title = words(status);
    label.className = status.problem ? "error" : "";
    const waiting = document.querySelector("#page > .loading");
    if (waiting && status.generation === 0) {
      const seconds = status.behind_seconds > 2 ? ` (${status.behind_seconds} s)` : "";
      waiting.textContent = `Auditing the store${seconds}. This page opens when that is done.`;
    }
    const drawn = document.querySelector("main")?.dataset;
    const outdated = Boolean(drawn && status.generation && Number(drawn.generation) !== status.generation);
    const follows = outdated && drawn.follows === "true" && !touched;
    if (follows && asked !== status.generation) {
      asked = status.generation;
      redraw();
    }
    document.getElementById("newer").hidden = !outdated || follows;
  }

  async function poll() {
    if (!document.hidden) {
      try {
        show(await (await fetch("/_status")).json());
        if (wasUnreachable && document.querySelector("#page > .loading")) move();
        wasUnreachable = false;
      } catch {
        wasUnreachable = true;
        show({ problem: "the server does not answer" });
      }
    }
    setTimeout(poll, 600);
  }
  poll();
})();
