# DINOv2-small's class token and averaged patch tokens; needs the `deep` extra and dataset.path
features: {kind: deep, model: facebook/dinov2-small, image_token: true}
coding: average
classifier: {kind: kernel_ridge, gamma: [0, 1]}
