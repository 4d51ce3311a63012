model: {type: urdf}
world:
  objects:
    line:
      cable: {length: 2, links: 50, start: [-0.8, 1, 1.5], end: [0.8, 1, 1.5]}
    rope:
      cable: {length: 1, start: [1.5, 0, 1.5], end: load}
      mass: 0.02
    load: {sphere: 0.08, mass: 20, position: [2.1, 0, 0.7]}
duration: 3
