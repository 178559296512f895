"use strict";

// Distances in pixels.
const HOVER_RADIUS = 24;
const SCROLL_MARGIN = 30;
// A search marks at most this many points, since each is an element.
const MAX_MARKED_POINTS = 200;

const selectAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const setPosition = (element, x, y) => Object.assign(element.style, { left: `${x}px`, top: `${y}px` });

// Text from the data is inserted only through textContent, so it is never parsed as HTML.
function appendElement(parent, tag, className, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

// Selecting a group dims all other groups on the page. Selecting it again, or null, clears the selection.
let selectedGroup = null;
function toggleSelection(group) {
  selectedGroup = group === selectedGroup ? null : group;
  for (const element of selectAll("[data-group]")) {
    element.classList.toggle("dimmed", selectedGroup !== null && element.dataset.group !== selectedGroup);
  }
  for (const button of selectAll("button[data-selectable]")) {
    button.setAttribute("aria-pressed", button.closest("[data-group]").dataset.group === selectedGroup);
  }
  // Scroll the selected entry into view within its own container, without scrolling the page.
  for (const entry of selectAll(`[data-selectable][data-group="${selectedGroup}"]:is(article, tr)`)) {
    const container = entry.closest(".scrollable, .panel");
    if (!container) continue;
    const top = entry.offsetTop - container.scrollTop;
    if (top < 0 || top + entry.offsetHeight > container.clientHeight) {
      container.scrollTop = entry.offsetTop - SCROLL_MARGIN;
    }
  }
}
document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-selectable]") && !target.closest("details") && getSelection().isCollapsed) {
    toggleSelection(target.closest("[data-group]").dataset.group);
  }
});
document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape") toggleSelection(null);
});

// Adds tooltips, selection and annotations to one view of a scatter plot.
// `xs` and `ys` are in thousandths of the plot area, and negative for a point that is not drawn.
function initializeView(area, [xs, ys], data) {
  const toPixels = (index, bounds) => [(xs[index] * bounds.width) / 1000, (ys[index] * bounds.height) / 1000];
  const marker = appendElement(area, "span", "hover-marker");
  const tooltip = appendElement(area, "div", "tooltip");
  const hideTooltip = () => (marker.hidden = tooltip.hidden = true);

  // Returns -1 if no point is within HOVER_RADIUS of the pointer.
  function findNearestPoint(event, bounds) {
    let nearest = -1;
    let minDistance = HOVER_RADIUS;
    for (let index = 0; index < xs.length; index++) {
      const [x, y] = toPixels(index, bounds);
      const distance = Math.hypot(bounds.left + x - event.clientX, bounds.top + y - event.clientY);
      if (xs[index] >= 0 && distance < minDistance) {
        nearest = index;
        minDistance = distance;
      }
    }
    return nearest;
  }

  // Returns the group of the point under the pointer, or null.
  function updateTooltip(event) {
    const bounds = area.getBoundingClientRect();
    const index = findNearestPoint(event, bounds);
    marker.hidden = tooltip.hidden = index < 0;
    if (index < 0) return null;
    tooltip.replaceChildren();
    appendElement(tooltip, "b", "", data.names[index] ?? `Point ${index + 1}`);
    appendElement(tooltip, "i", "", data.groupNames[data.groups[index]]);
    const [x, y] = toPixels(index, bounds);
    setPosition(marker, x, y);
    setPosition(tooltip, 0, 0); // Measure it where the edge of the plot does not constrain its width.
    const left = Math.max(0, Math.min(x - tooltip.offsetWidth / 2, bounds.width - tooltip.offsetWidth));
    const topIfAbove = y - tooltip.offsetHeight - 12;
    setPosition(tooltip, left, topIfAbove > 0 ? topIfAbove : y + 14);
    return String(data.groups[index]);
  }

  // Greedy label placement: each label takes the free side of its point that covers the fewest points.
  // It is dropped if no side is free, or if it would cover too many points.
  function layoutAnnotations() {
    selectAll(".annotation", area).forEach((label) => label.remove());
    const bounds = area.getBoundingClientRect();
    const indices = data.annotated.filter((index) => xs[index] >= 0);
    const labels = indices.map((index) => appendElement(area, "span", "annotation", data.names[index]));
    const sizes = labels.map((label) => [label.offsetWidth + 1, label.offsetHeight + 1]);
    const points = indices.length ? xs.map((_, index) => toPixels(index, bounds)) : [];
    const maxCoveredPoints = 2 + points.length / 500;
    const occupied = [];
    indices.forEach((index, rank) => {
      const [x, y] = points[index];
      const [width, height] = sizes[rank];
      const isFree = ([left, top]) =>
        left >= 0 && top >= 0 && left + width <= bounds.width && top + height <= bounds.height &&
        occupied.every((box) =>
          left > box.left + box.width + 3 || box.left > left + width + 3 ||
          top > box.top + box.height || box.top > top + height);
      const countCoveredPoints = ([left, top]) =>
        points.filter(([px, py]) => px > left && px < left + width && py > top && py < top + height).length;
      const candidates = [
        [x + 7, y - height / 2],
        [x - width - 7, y - height / 2],
        [x - width / 2, y - height - 5],
        [x - width / 2, y + 5],
      ];
      const [best] = candidates.filter(isFree).sort((a, b) => countCoveredPoints(a) - countCoveredPoints(b));
      if (!best || countCoveredPoints(best) > maxCoveredPoints) {
        labels[rank].remove();
        return;
      }
      const [left, top] = best;
      setPosition(labels[rank], left, top);
      occupied.push({ left, top, width, height }, { left: x - 2, top: y - 2, width: 4, height: 4 });
    });
  }

  hideTooltip();
  area.addEventListener("pointermove", updateTooltip);
  area.addEventListener("mouseleave", hideTooltip);
  if (Object.keys(data.groupNames).length > 1) {
    area.addEventListener("click", (event) => toggleSelection(updateTooltip(event)));
  }
  new ResizeObserver(layoutAnnotations).observe(area);
}

// Marks, in every view, the points whose name contains the query. A number matches only a whole number.
function searchPoints(map, query, data) {
  const pattern = /^(row )?\d+$/.test(query) && new RegExp(`\\b${query}\\b`);
  const isMatch = (name) => query && (pattern ? pattern.test(name) : name.includes(query));
  const matches = data.names.flatMap((name, index) => (isMatch(name.toLowerCase()) ? [index] : []));
  const status = matches.length === 1 ? data.names[matches[0]] : `${matches.length} of the drawn points`;
  map.querySelector(".search output").textContent = query && status;
  selectAll(".search-marker", map).forEach((marker) => marker.remove());
  selectAll(".area", map).forEach((area, viewIndex) => {
    const [xs, ys] = data.views[viewIndex];
    for (const index of matches.filter((index) => xs[index] >= 0).slice(0, MAX_MARKED_POINTS)) {
      const marker = appendElement(area, "span", "search-marker");
      Object.assign(marker.style, { left: `${xs[index] / 10}%`, top: `${ys[index] / 10}%` });
    }
  });
}

for (const map of selectAll(".map")) {
  const data = JSON.parse(map.querySelector("script").textContent);
  const tabs = selectAll(".tabs button", map);
  const figures = selectAll("figure", map);
  figures.forEach((figure, index) => initializeView(figure.querySelector(".area"), data.views[index], data));
  map.querySelector(".search input")?.addEventListener("input", ({ target }) =>
    searchPoints(map, target.value.trim().toLowerCase(), data),
  );
  for (const clickedTab of tabs) {
    clickedTab.addEventListener("click", () =>
      tabs.forEach((tab, index) => {
        tab.setAttribute("aria-pressed", tab === clickedTab);
        figures[index].hidden = tab !== clickedTab;
      }),
    );
  }
}
