description: Olmo 3 7B forgets each of Dolma's 24 topics. Set benchmark.data. Needs GPUs; has never run.
model: {original: allenai/Olmo-3-1025-7B}
benchmark: {name: topics}
method: {name: ngdiff, max_steps: 5000, guard: {}}
optimizer: adamw
cells:
  benchmark.topic: [
    adult_content, art_and_design, crime_and_law, education_and_jobs, electronics_and_hardware,
    entertainment, fashion_and_beauty, finance_and_business, food_and_dining, games, health,
    history_and_geography, home_and_hobbies, industrial, literature, politics, religion,
    science_math_and_technology, social_life, software, software_development, sports_and_fitness,
    transportation, travel_and_tourism,
    none,                       # the control, which forgets from all topics
  ]
search: {lr: 1e-5}              # the first learning rate, which AutoLR then adjusts
seeds: [0, 1, 2]
train:
  batch_size: 16                # four micro-steps of four documents
  lora: {rank: 8, alpha: 16, targets: [q_proj, k_proj, v_proj, o_proj]}
  gradient_checkpointing: true
  max_minutes: 900
