// Enough of React to render a component once, and a Recharts that records what it is asked to draw.
const { __element, __import, __export, __report } = (() => {
  const RECHARTS = `Area AreaChart Bar BarChart BarStack Brush CartesianAxis CartesianGrid Cell ComposedChart
    Cross Curve Customized DefaultLegendContent DefaultTooltipContent Dot ErrorBar Label LabelList Legend Line
    LineChart Pie PieChart Rectangle ReferenceArea ReferenceDot ReferenceLine ResponsiveContainer Scatter
    ScatterChart Symbols Text Tooltip XAxis YAxis ZAxis`.split(/\s+/);
  const nothing = () => {};
  let stacks = 0;

  function createElement(type, props, ...children) {
    if (type == null) throw new TypeError("an element's type is undefined; is each import one that exists?");
    const given = children.length ? { children: children.length > 1 ? children : children[0] } : {};
    return { type, props: { ...type.defaultProps, ...props, ...given } };
  }

  class Component {
    constructor(props) {
      this.props = props;
    }
  }

  const react = {
    createElement,
    Component,
    PureComponent: Component,
    Fragment: "",
    StrictMode: "",
    memo: (component) => component,
    forwardRef: (component) => component,
    useState: (first) => [typeof first === "function" ? first() : first, nothing],
    useReducer: (_, first, make = (state) => state) => [make(first), nothing],
    useMemo: (make) => make(),
    useCallback: (callback) => callback,
    useRef: (current) => ({ current }),
    useId: () => "id",
    useEffect: nothing,
    useLayoutEffect: nothing,
  };
  react.default = react;
  const modules = { react, recharts: Object.fromEntries(RECHARTS.map((name) => [name, { name }])) };

  // QuickJS has neither. No check reads formatted text.
  globalThis.console = { log: nothing, warn: nothing, error: nothing };
  globalThis.Intl = {
    NumberFormat: function () {
      return { format: String };
    },
  };

  // The Recharts elements under a node, each with those under it.
  function render(node) {
    if (Array.isArray(node)) return node.flatMap(render);
    if (!node?.type && node?.type !== "") return [];
    const { type, props } = node;
    if (typeof type === "string") return render(props.children);
    if (typeof type === "function") return render(type.prototype?.render ? new type(props).render() : type(props));
    if (type === modules.recharts.ResponsiveContainer) return render(props.children);
    if (type === modules.recharts.BarStack) {
      const stackId = props.stackId ?? `stack ${stacks++}`;
      return render(props.children).map((bar) => ({ ...bar, props: { ...bar.props, stackId } }));
    }
    return [{ type: type.name, props, children: render(props.children) }];
  }

  function lookUp(row, key) {
    if (typeof key === "function") return key(row);
    return row[key] ?? String(key).split(".").reduce((value, step) => value?.[step], row);
  }

  function describe({ type, props }, rows) {
    const values = props.dataKey == null ? [] : (props.data ?? rows).map((row) => lookUp(row, props.dataKey));
    return {
      type,
      name: String(props.name ?? props.dataKey ?? ""),
      values: values.map((value) => (typeof value === "number" || typeof value === "string" ? value : null)),
      stack: props.stackId == null ? null : String(props.stackId),
      y_axis: String(props.yAxisId ?? 0),
      right: props.orientation === "right",
    };
  }

  let exported;
  return {
    __element: createElement,
    __export: (component) => (exported = component),
    __import(name) {
      if (!Object.hasOwn(modules, name)) throw new Error(`it imports ${name}, not only react and recharts.`);
      return modules[name];
    },
    __report() {
      if (typeof exported !== "function") throw new Error("its default export is not a component.");
      const charts = render(createElement(exported, {}));
      if (charts.length !== 1 || charts[0].type !== "ComposedChart") {
        throw new Error(`it renders [${charts.map((chart) => chart.type)}], not one ComposedChart.`);
      }
      const [{ props, children }] = charts;
      const visible = children.filter((child) => !child.props.hide);
      return JSON.stringify({ parts: visible.map((child) => describe(child, props.data ?? [])) });
    },
  };
})();
